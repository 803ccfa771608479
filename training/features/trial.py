"""Probes on the regions of some photos, cross-validated, beside one on the whole photos."""

from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from protolens.runtime.parallel import progress
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Backbone, summarise
from protolens.training.features.chooser import Chooser
from protolens.training.features.scatter import held_out_cosines
from protolens.training.features.store import WholePhotoStore
from protolens.training.loop.concatenation import concatenate, concatenate_columns
from protolens.training.loop.device import (
    fast_dtype,
    from_first_rank,
    mixed_precision,
    on_each_core,
)

# Shares of a transformer's blocks.
_DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)
_FOLDS, _SHARPNESS = 5, 20.0
# The accuracy that regions may cost a probe. Every kind shares it, and so the cached regions.
_TOLERANCE = 0.015
_NEGLIGIBLE = 0.004


class Result(NamedTuple):
    chooser: Chooser
    depth: int | None
    cosines: Tensor  # [N, K]

    @property
    def work(self) -> int:
        return self.chooser.windows.size**2 * (self.depth or 1)


class Trial:
    def __init__(self, whole: WholePhotoStore, entries: list[Entry]) -> None:
        self._whole, self._entries = whole, entries
        labels = list(dict.fromkeys(entry.label for entry in entries))
        self._classes = torch.tensor([labels.index(entry.label) for entry in entries])
        groups = [entry.hash if entry.group is None else entry.group for entry in entries]
        folds = {group: number % _FOLDS for number, group in enumerate(dict.fromkeys(groups))}
        self._folds = torch.tensor([folds[group] for group in groups])
        summaries = concatenate(map(summarise, whole.stream(entries)), len(entries))
        self._whole_right = self._held_out(summaries).argmax(1) == self._classes

    def run(self, backbone: Backbone, chooser: Chooser) -> list[Result]:
        """At a few depths, the full one last."""
        blocks, device, windows = backbone.depth, self._whole.device, chooser.windows
        depths = sorted({max(round(each * blocks), 1) for each in _DEPTHS}) if blocks else [None]
        fast = backbone.halved(fast_dtype(device))

        @torch.no_grad()
        def encode(batch: tuple[Entry, ...]) -> list[Tensor]:
            pixels = [self._whole.photos.decode(entry, windows.canvas).pixels for entry in batch]
            canvas = torch.from_numpy(np.stack(pixels)).to(device)
            regions = windows.cut(canvas, chooser.choose(canvas)[:, :-1])
            with mixed_precision(device):
                return [each.float().mean(1).cpu() for each in fast.at_depths(regions, depths)]

        batches = list(batched(self._entries, 32 if device.type == "cuda" else 4, strict=False))
        title = f"Trying regions of {chooser.side:g} at {windows.size} px"
        encoded = progress(on_each_core(encode, batches), title, len(batches), "batch")
        columns = zip(depths, concatenate_columns(encoded, len(self._entries)), strict=True)
        return [Result(chooser, depth, self._held_out(each)) for depth, each in columns]

    def loss(self, cosines: Tensor) -> float:
        return float(functional.cross_entropy(_SHARPNESS * cosines, self._classes))

    def merit(self, cosines: Tensor) -> float:
        """The mean calibrated probability of the true class: an accuracy, but a steadier one."""
        scales = torch.logspace(0.3, 2.3, 21)[:, None, None]
        true = (scales * cosines).log_softmax(2)[:, torch.arange(len(cosines)), self._classes]
        return float(true[true.mean(1).argmax()].exp().mean())

    def widened(self, cosines: Tensor) -> float:
        """The share of photos, the least sure, to see whole for the rest to cost little."""
        best, second = cosines.topk(2).values.unbind(1)
        right, target = cosines.argmax(1) == self._classes, self._whole_right.float().mean()
        count = fewest_to_widen(best - second, right, self._whole_right, target - _TOLERANCE)
        return count / len(cosines)

    def _held_out(self, summaries: Tensor) -> Tensor:
        return from_first_rank(held_out_cosines(summaries, self._classes, self._folds))


def fewest_to_widen(margins: Tensor, right: Tensor, right_if_wide: Tensor, target: Tensor) -> int:
    """How many photos, the least margin first, need the wide look for an accuracy of `target`.

    If no number is enough, it is the first that does about as well as any.
    """
    gains = (right_if_wide.long() - right.long())[margins.argsort(stable=True)]
    correct = right.sum() + torch.cat([gains.new_zeros(1), gains.cumsum(0)])
    enough = min(float(target) * len(right), int(correct.max()) - _NEGLIGIBLE * len(right))
    return int((correct >= enough).long().argmax())
