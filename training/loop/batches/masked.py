"""Batches that also teach what is no evidence: a masked photo's regions without its mask."""

from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.training.loop.batches import Batches, own_share

_UNMARKED_SHARE = 0.25


class MaskedBatches(Batches):
    def __init__(self, batches: Batches, marked: Sequence[Tensor | None], normal: int | None):
        """`marked` says of each photo which chosen regions show its mask."""
        super().__init__(batches.recipe, batches.classes)
        self._batches = batches
        self._unmarked = torch.tensor(
            [-1 if each is None or each.all() else int(each.int().argmin()) for each in marked]
        )
        # Such a region alone is normal, or else speaks for no class more than for another.
        anything = torch.full((self.class_count,), 1 / self.class_count)
        self._target = anything if normal is None else torch.eye(self.class_count)[normal]

    def with_noise(self, noise: float) -> Batches:
        return self._batches.with_noise(noise)

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        cells, targets = self._batches.batch(indices)
        regions = own_share(self._unmarked[indices])
        rows = own_share(torch.rand(len(indices)) < _UNMARKED_SHARE) & (regions >= 0)
        cells[rows], targets[rows] = cells[rows, regions[rows], None], self._target
        return cells, targets
