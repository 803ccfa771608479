"""The network under audit, as a few functions of an image, with every pass counted.

An image here is [N, 3, S, S] in 0..1, on the CPU, at the size of the model's canvas. The backbone
gets R *views* of it, each alone: the chosen regions, if there are any, and last the whole photo.
Their *features* [N, R, T, C] are each view's cells, after its class token if the head reads that.
"""

import copy
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor
from tqdm import tqdm

from protolens.runtime.images import Photo, Pixels, decode
from protolens.schemas.audit import Budget
from protolens.training.features.backbone import average_window
from protolens.training.loop.device import pick_device
from protolens.training.models.head import Matches
from protolens.training.runs import Run

BATCH = 16
# Forward through the whole network, forward and backward, or both through the head alone.
PassKind = Literal["forward", "gradient", "head"]


@dataclass(frozen=True)
class Target:
    kind: Literal["class", "prototype", "unit"]
    index: int | Tensor  # a class, a similarity column or a channel; or one for each image [N]

    def of(self, values: Tensor) -> Tensor:
        """[N, all] to [N]."""
        return values[torch.arange(len(values)), self.index]


def as_image(pixels: Pixels) -> Tensor:
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


class Subject:
    def __init__(self, run: Run, data: Path | None = None, half: bool = False) -> None:
        """With `half`, probing passes run the backbone in bfloat16. The prediction never does."""
        self.run, self.record, self.data, self.half = run, run.record, data, half
        self.device, self.precision_name = pick_device(), "bfloat16" if half else "float32"
        self.network = network = run.network.to(self.device)
        self.head, self.chooser, backbone = network.head, network.chooser, network.backbone
        self.size, self.view_size, self.grid = network.sight.size, backbone.size, backbone.grid
        # The colour that the backbone sees as zero, and its unit.
        self.grey, self.spread = (each.cpu() / 255 for each in (backbone.mean, backbone.std))
        self._backbone = backbone.halved(torch.bfloat16) if half else backbone
        self._reads_token = self.chooser is not None and backbone.has_class_token
        self.calls: Counter[tuple[PassKind, int]] = Counter()  # by kind and batch size
        self._bar: tqdm[None] | None = None

    def with_shuffled_weights(self) -> Self:
        """A copy whose head, chooser and upper half of the backbone have forgotten all."""
        network, generator = copy.deepcopy(self.network).cpu(), torch.Generator().manual_seed(0)
        layers = [each for each in network.backbone.parameters() if each.ndim > 1]
        layers = [*layers[len(layers) // 2 :], *network.head.addon.parameters()]
        for weights in (
            *layers,
            *(network.chooser.interest.parameters() if network.chooser else ()),
        ):
            order = torch.randperm(weights.numel(), generator=generator)
            weights.copy_(weights.flatten()[order].view(weights.shape))
        return type(self)(replace(self.run, network=network), self.data, self.half)

    def decode(self, data: bytes, size: int | None = None) -> Photo:
        return decode(data, size or self.size, self.record.levels)

    def predict(self, image: Tensor) -> int:
        """The label, from the computation that is exported."""
        return int(self.network(self.pixels(image))["label"])

    def pixels(self, images: Tensor) -> Tensor:
        """As the network takes them: [N, S, S, 3] in 0..255, on its device."""
        return (images * 255).permute(0, 2, 3, 1).to(self.device)

    def regions(self, images: Tensor) -> Tensor:
        """[N, R, 4]: the corners of each view, as the model chooses them."""
        if self.chooser is None:
            return torch.tensor([0, 0, self.size, self.size]).expand(len(images), 1, 4)
        return self.chooser.choose(self.chooser.windows.whole(self.pixels(images.detach())))

    def views(self, images: Tensor, regions: Tensor | None = None) -> Tensor:
        """The backbone's inputs [N x R, 3, s, s]. Unless `regions` holds them, they are chosen."""
        if self.chooser is None:
            return self.normalise(images)
        canvas, windows = self.pixels(images), self.chooser.windows
        if regions is None:
            crops = self.chooser(canvas)[1]
        else:
            chosen = windows.cut(canvas, regions[:, :-1])
            crops = torch.cat([chosen, windows.whole(canvas)[:, None]], 1)
        return self.network.backbone.normalise(crops.flatten(0, 1))

    def normalise(self, images: Tensor) -> Tensor:
        inputs = ((images - self.grey) / self.spread).to(self.device)
        return inputs.contiguous(memory_format=torch.channels_last)

    def features(
        self, images: Tensor, exact: bool = False, regions: Tensor | None = None
    ) -> Tensor:
        """One pass for each image, however many views it has. `exact` is never halved."""
        return self._encode(self.views(images, regions), len(images), exact)

    def features_alone(self, pictures: Tensor) -> Tensor:
        """[N, 1, T, C], for pictures of `view_size` that are each taken as one region."""
        return self._encode(self.normalise(pictures), len(pictures), exact=False)

    def _encode(self, views: Tensor, images: int, exact: bool) -> Tensor:
        derived = views.requires_grad and torch.is_grad_enabled()
        self.count("gradient" if derived else "forward", images)
        with nullcontext() if exact else self.precision():
            cells, pooled = (self.network.backbone if exact else self._backbone).encode(views)
        tokens = torch.cat([pooled[:, None], cells], 1) if self._reads_token else cells
        return tokens.float().unflatten(0, (images, -1))

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.half)

    def split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The class tokens [N, R, 1 or 0, C], and the cells [N, R, U, C]."""
        return features[:, :, : int(self._reads_token)], features[:, :, int(self._reads_token) :]

    def widened(self, features: Tensor) -> bool:
        """Whether the last view of one image counts."""
        return self.chooser is None or bool(self._read(features)["widened"])

    def match(self, features: Tensor, wide: bool | None = None) -> Matches:
        """Unless `wide` says whether the last view counts, the model decides that."""
        if self.chooser is None:
            return self.head.match(average_window(features[:, 0], self.grid))
        if wide is not None:
            return self.head.match(self._region_vectors(features if wide else features[:, :-1]))
        read = self._read(features)
        return Matches(read["latent"], read["maps"].mT, read["similarities"], read["cells"])

    def _read(self, features: Tensor) -> dict[str, Tensor]:
        return self.network.read_regions(self._region_vectors(features))

    def _region_vectors(self, features: Tensor) -> Tensor:
        """As from `Backbone.each_alone`."""
        mean = self.split(features)[1].mean(2)
        return torch.cat([features[:, :, 0] if self._reads_token else mean, mean], 2)

    def read_score(self, features: Tensor, target: Target, wide: bool | None = None) -> Tensor:
        """f [N]: the class score, the prototype's similarity, or the unit's mean activation."""
        if target.kind == "unit":
            return target.of(self.split(features)[1][:, -1].mean(1)).cpu()
        values = self.match(features, wide).similarities
        return target.of(self.head.class_scores(values) if target.kind == "class" else values).cpu()

    def read_evidence(self, features: Tensor, target: Target, wide: bool | None = None) -> Tensor:
        """As the score, but log-odds for a class: these count its rivals, and never saturate."""
        if target.kind != "class":
            return self.read_score(features, target, wide)
        scores = self.head.class_scores(self.match(features, wide).similarities).cpu()
        rivals = torch.arange(scores.shape[1]) != torch.as_tensor(target.index).view(-1, 1)
        return target.of(scores) - scores.where(rivals, -torch.inf).logsumexp(1)

    def score(self, images: Tensor, target: Target) -> Tensor:
        return self.read_score(self.features(images), target)

    def evidence(self, images: Tensor, target: Target) -> Tensor:
        return self.read_evidence(self.features(images), target)

    def as_maps(self, features: Tensor) -> Tensor:
        """The backbone's last map of each view, [N, R, C, side, side], on the CPU."""
        return self.split(features)[1].mT.unflatten(3, (self.grid.side, self.grid.side)).cpu()

    def count(self, kind: PassKind, batch: int) -> None:
        self.calls[kind, batch] += 1
        if self._bar is not None and kind != "head":
            self._bar.update(batch)

    def passes(self) -> Budget:
        totals: Counter[str] = Counter()
        for (kind, batch), times in self.calls.items():
            totals[kind] += batch * times
        return Budget(**totals)

    @contextmanager
    def showing_progress(self, title: str, total: int) -> Iterator[None]:
        """A bar of passes on standard error, once the work has lasted a second."""
        outer, interval = self._bar, 0.2 if sys.stderr.isatty() else 15
        options = {"delay": 1, "mininterval": interval, "maxinterval": 60, "leave": False}
        with tqdm(desc=title, total=total, unit="pass", **options) as self._bar:
            try:
                yield
            finally:
                self._bar = outer
