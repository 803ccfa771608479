"""The network under audit, as a few functions of an image, with every pass counted.

An image here is [N, 3, H, W] in 0..1, on the CPU, at the model's size.
"""

import copy
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn
from tqdm import tqdm

from protolens.runtime.images import Pixels
from protolens.schemas.audit import Budget
from protolens.training.features.backbone import Backbone, average_window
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
        self.network = run.network.to(self.device)
        self.head, self.grid = self.network.head, self.network.backbone.grid
        self.size = self.network.backbone.size
        # The colour that the backbone sees as zero, and its unit.
        self.grey, self.spread = (
            each.cpu() / 255 for each in (self.network.backbone.mean, self.network.backbone.std)
        )
        self._backbone = _halved(self.network.backbone) if half else self.network.backbone
        self.calls: Counter[tuple[PassKind, int]] = Counter()  # by kind and batch size
        self._bar: tqdm[None] | None = None

    def with_shuffled_weights(self) -> Self:
        """A copy whose head and upper half of the backbone have forgotten all they learnt."""
        network, generator = copy.deepcopy(self.network).cpu(), torch.Generator().manual_seed(0)
        layers = [each for each in network.backbone.parameters() if each.ndim > 1]
        for weights in (*layers[len(layers) // 2 :], *network.head.addon.parameters()):
            order = torch.randperm(weights.numel(), generator=generator)
            weights.copy_(weights.flatten()[order].view(weights.shape))
        return type(self)(replace(self.run, network=network), self.data, self.half)

    def predict(self, image: Tensor) -> int:
        """The label, from the computation that is exported."""
        return int(self.network((image * 255).permute(0, 2, 3, 1).to(self.device))["label"])

    def normalise(self, images: Tensor) -> Tensor:
        inputs = ((images - self.grey) / self.spread).to(self.device)
        return inputs.contiguous(memory_format=torch.channels_last)

    def features(self, images: Tensor, exact: bool = False) -> Tensor:
        """The backbone's cells [N, U, C], in one pass for each image. `exact` is never halved."""
        derived = images.requires_grad and torch.is_grad_enabled()
        self.count("gradient" if derived else "forward", len(images))
        if exact:
            return self.network.backbone.encode(self.normalise(images))[0]
        with self.precision():
            return self._backbone.encode(self.normalise(images))[0].float()

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.half)

    def match(self, features: Tensor) -> Matches:
        return self.head.match(average_window(features, self.grid))

    def read_score(self, features: Tensor, target: Target) -> Tensor:
        """f [N]: the class score, the prototype's similarity, or the unit's mean activation."""
        if target.kind == "unit":
            return target.of(features.mean(1)).cpu()
        values = self.match(features).similarities
        return target.of(self.head.class_scores(values) if target.kind == "class" else values).cpu()

    def read_evidence(self, features: Tensor, target: Target) -> Tensor:
        """As the score, but log-odds for a class: these count its rivals, and never saturate."""
        if target.kind != "class":
            return self.read_score(features, target)
        scores = self.head.class_scores(self.match(features).similarities).cpu()
        rivals = torch.arange(scores.shape[1]) != torch.as_tensor(target.index).view(-1, 1)
        return target.of(scores) - scores.where(rivals, -torch.inf).logsumexp(1)

    def score(self, images: Tensor, target: Target) -> Tensor:
        return self.read_score(self.features(images), target)

    def evidence(self, images: Tensor, target: Target) -> Tensor:
        return self.read_evidence(self.features(images), target)

    def as_map(self, features: Tensor) -> Tensor:
        """[N, U, C] to [N, C, side, side], on the CPU."""
        return features.transpose(1, 2).unflatten(2, (self.grid.side, self.grid.side)).cpu()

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


def _halved(backbone: Backbone) -> Backbone:
    """Autocast would convert frozen weights again in every pass."""
    backbone = copy.deepcopy(backbone)
    for module in backbone.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            module.to(torch.bfloat16)
    return backbone
