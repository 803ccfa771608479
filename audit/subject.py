"""The network under audit, as a few functions of an image, with every pass counted.

An image here is [N, 3, S, S] in 0..1, at the size of the model's canvas. The backbone gets R
*views* of it, each alone: the chosen regions, if there are any, and last the whole photo. The model
takes them in that order for as long as it is unsure, and `looks` [N] says how many it took. Their
*features* [N, R, T, C] are each view's cells, after its class token if the head reads that.
Results are on the network's device.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from protolens.audit.encoder import Encoder
from protolens.audit.passes import Metered
from protolens.runtime.images import Photo, Pixels, decode
from protolens.schemas.errors import UserError
from protolens.training.features.backbone import average_window
from protolens.training.loop.device import pick_device
from protolens.training.models.head import Matches
from protolens.training.runs import Run

# Starting the engine takes about as long as torch needs for a tenth of these operations.
_WORTH_AN_ENGINE = 5e12


@dataclass(frozen=True)
class Target:
    kind: Literal["class", "prototype", "unit"]
    index: int | Tensor  # a class, a similarity column or a channel; or one for each image [N]

    def of(self, values: Tensor) -> Tensor:
        """[N, all] to [N]."""
        if isinstance(self.index, int):
            return values[:, self.index]
        return values.gather(1, self.index.expand(len(values))[:, None])[:, 0]


def as_image(pixels: Pixels) -> Tensor:
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


class Subject(Metered):
    def __init__(self, run: Run, data: Path | None = None, half: bool = False) -> None:
        """With `half`, probing passes run the backbone in bfloat16. The prediction never does."""
        if run.record.recipe.members > 1:
            raise UserError("The audit takes a run of one member. Train one without --members.")
        super().__init__()
        self.run, self.record, self.data, self.half = run, run.record, data, half
        self.device, self.precision_name = pick_device(), "bfloat16" if half else "float32"
        self.network = network = run.network.to(self.device)
        self.head, self.chooser, backbone = network.head, network.chooser, network.backbone
        self.size, self.view_size, self.grid = network.sight.size, backbone.size, backbone.grid
        # The colour that the backbone sees as zero, and its unit.
        self.grey, self.spread = backbone.mean / 255, backbone.std / 255
        self.encoder = Encoder(backbone, self.chooser is not None, half)
        # Images in a batch, without and with a gradient.
        self.batch, self.gradient_batch = 16, 2
        if self.device.type == "cuda":
            gigabytes = torch.cuda.get_device_properties(self.device).total_memory / 1e9
            self.batch = min(max(round(3 * gigabytes), 16), 256)
            self.gradient_batch = self.batch // 4

    def with_shuffled_weights(self) -> Self:
        """A copy whose head, chooser and upper half of the backbone have forgotten all."""
        network, generator = copy.deepcopy(self.network), torch.Generator().manual_seed(0)
        layers = [each for each in network.backbone.parameters() if each.ndim > 1]
        layers = [*layers[len(layers) // 2 :], *network.head.addon.parameters()]
        layers += network.chooser.interest.parameters() if network.chooser else ()
        for weights in layers:
            order = torch.randperm(weights.numel(), generator=generator).to(self.device)
            weights.copy_(weights.flatten()[order].view(weights.shape))
        return type(self)(replace(self.run, network=network), self.data, self.half)

    @cached_property
    def operations(self) -> int:
        """The arithmetic of one forward pass that takes every look."""
        with FlopCounterMode(display=False) as counter:
            views = self.views(torch.zeros(1, 3, self.size, self.size))
            self.encoder.tokens(views[0], exact=True)
        return counter.get_total_flops()

    def expect(self, forward_passes: int) -> None:
        """Start the fast engine, if that many passes on a CPU repay it."""
        idle = self.device.type == "cpu" and not self.encoder.engine
        if idle and forward_passes > 1 and forward_passes * self.operations > _WORTH_AN_ENGINE:
            self.encoder.start_engine()

    def decode(self, data: bytes, size: int | None = None) -> Photo:
        return decode(data, size or self.size, self.record.levels)

    def labels(self, images: Tensor) -> Tensor:
        """[N], from the computation that is exported."""
        return self.network(self.pixels(images))["label"]

    def predict(self, image: Tensor) -> int:
        return int(self.labels(image))

    def pixels(self, images: Tensor) -> Tensor:
        """As the network takes them: [N, S, S, 3] in 0..255."""
        return (images.to(self.device) * 255).permute(0, 2, 3, 1)

    def regions(self, images: Tensor) -> Tensor:
        """[N, R, 4]: the corners of each view, as the model chooses them."""
        if self.chooser is None:
            whole = torch.tensor([0, 0, self.size, self.size], device=self.device)
            return whole.expand(len(images), 1, 4)
        return self.chooser.choose(self.pixels(images))

    def interest_in(self, images: Tensor, regions: Tensor, which: Tensor) -> Tensor:
        """[N]: the log of the chooser's interest in the `regions` that `which` [N, R] flags."""
        assert self.chooser is not None
        chooser, windows = self.chooser, self.chooser.windows
        logits = chooser.interest(chooser.glance_at(self.pixels(images)))[..., 0]
        flagged = ((regions[:, :, None] == windows.corners[:-1]).all(3) & which[..., None]).any(1)
        return (logits.log_softmax(1) + (flagged.float() @ windows.cover).log()).logsumexp(1)

    def views(self, images: Tensor, regions: Tensor | None = None) -> Tensor:
        """The backbone's inputs [N, R, 3, s, s]. Unless `regions` holds them, they are chosen."""
        if self.chooser is None:
            return self.as_views(images)
        canvas, windows = self.pixels(images), self.chooser.windows
        if regions is None:
            crops = self.chooser(canvas)[1]
        else:
            chosen = windows.cut(canvas, regions[:, :-1])
            crops = torch.cat([chosen, windows.whole(canvas)[:, None]], 1)
        return self.network.backbone.normalise(crops.flatten(0, 1)).unflatten(0, crops.shape[:2])

    def as_views(self, pictures: Tensor) -> Tensor:
        """[N, 1, 3, s, s], for pictures of `view_size` that are each taken as one region."""
        inputs = (pictures.to(self.device) - self.grey) / self.spread
        return inputs.contiguous(memory_format=torch.channels_last)[:, None]

    def encode(self, views: Tensor, exact: bool = False) -> Tensor:
        """Features. It is one pass for each image, however many views. `exact` is never halved."""
        self.count("gradient" if views.requires_grad else "forward", len(views))
        return self.encoder.tokens(views.flatten(0, 1), exact).unflatten(0, views.shape[:2])

    def features(
        self, images: Tensor, exact: bool = False, regions: Tensor | None = None
    ) -> Tensor:
        return self.encode(self.views(images, regions), exact)

    def probe(self, images: Tensor, regions: Tensor | None = None) -> Tensor:
        """Features that serve only the head: a region has one cell, and a look not taken is 0."""
        views = self.views(images, regions)
        self.count("gradient" if views.requires_grad else "forward", len(views))
        if not views.is_cpu:
            # Asking which looks are needed would keep a GPU waiting.
            return self.encoder(views.flatten(0, 1)).unflatten(0, views.shape[:2])
        first = self.encoder.quickly(views[:, 0])
        features = first.new_zeros(*views.shape[:2], *first.shape[1:])
        features[:, 0] = first
        for look in range(1, views.shape[1]):
            if (unsure := self.looks(features) > look).any():
                features[unsure, look] = self.encoder.quickly(views[unsure, look])
        return features

    def split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The class tokens [N, R, 1 or 0, C], and the cells [N, R, U, C]."""
        count = self.encoder.class_tokens
        return features[:, :, :count], features[:, :, count:]

    def as_maps(self, features: Tensor) -> Tensor:
        """The backbone's last map of each view, [N, R, C, side, side]."""
        return self.split(features)[1].mT.unflatten(3, (self.grid.side, self.grid.side))

    def looks(self, features: Tensor) -> Tensor:
        """Whether a look is taken depends only on the features of those before it."""
        if self.chooser is None:
            return features.new_ones(len(features), dtype=torch.long)
        return self.network.read_regions(self._region_vectors(features.detach()))["looks"]

    def match(self, features: Tensor, looks: Tensor | int | None = None) -> Matches:
        """Unless `looks` holds how many views count, the model decides that."""
        if self.chooser is None:
            return self.head.match(average_window(features[:, 0], self.grid))
        vectors = self._region_vectors(features)
        if looks is None:
            read = self.network.read_regions(vectors)
            return Matches(read["latent"], read["maps"].mT, read["similarities"], read["cells"])
        if isinstance(looks, int):
            return self.head.match(vectors[:, :looks])
        # A second copy of the first view changes no best match.
        taken = torch.arange(vectors.shape[1], device=self.device) < looks[:, None]
        return self.head.match(vectors.where(taken[..., None], vectors[:, :1]))

    def _region_vectors(self, features: Tensor) -> Tensor:
        """As from `Backbone.each_alone`."""
        mean = self.split(features)[1].mean(2)
        return torch.cat([features[:, :, 0] if self.encoder.class_tokens else mean, mean], 2)

    def read_label(self, features: Tensor) -> Tensor:
        return self.head.decide(self.match(features).similarities)["label"]

    def read_score(
        self, features: Tensor, target: Target, looks: Tensor | int | None = None
    ) -> Tensor:
        """f [N]: the class score, the prototype's similarity, or the unit's mean activation."""
        if target.kind == "unit":
            return target.of(self.split(features)[1][:, -1].mean(1))
        values = self.match(features, looks).similarities
        return target.of(self.head.class_scores(values) if target.kind == "class" else values)

    def read_evidence(
        self, features: Tensor, target: Target, looks: Tensor | int | None = None
    ) -> Tensor:
        """As the score, but log-odds for a class: these count its rivals, and never saturate."""
        if target.kind != "class":
            return self.read_score(features, target, looks)
        scores = self.head.class_scores(self.match(features, looks).similarities)
        classes = torch.arange(scores.shape[1], device=self.device).expand_as(scores)
        rivals = scores.masked_fill(classes == target.of(classes)[:, None], -torch.inf)
        return target.of(scores) - rivals.logsumexp(1)

    def score(self, images: Tensor, target: Target) -> Tensor:
        return self.read_score(self.probe(images), target)

    def evidence(self, images: Tensor, target: Target) -> Tensor:
        return self.read_evidence(self.probe(images), target)
