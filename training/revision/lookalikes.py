"""Which cells look like a banned patch.

The backbone is the judge, not the add-on: that one has learned to see a whole class as alike,
and changes with every revision.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from protolens.schemas.reasoning import Grid, Prototype
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.models.addons import unit

# Least cosine, about the mean cell, at which two cells show the same thing.
ALIKE = 0.7
_PHOTOS_FOR_MEAN = 256


class LookAlikes:
    def __init__(self, store: FeatureStore, entries: list[Entry]) -> None:
        self._store, self._entries = store, {entry.hash: entry for entry in entries}
        sample = sorted(entries, key=lambda entry: entry.hash)[:_PHOTOS_FOR_MEAN]
        self._centre = torch.cat([each.cells.mean(1) for each in store.stream(sample)]).mean(0)

    def patches(self, prototypes: Sequence[Prototype]) -> Tensor:
        """The backbone's features [B, C] of these prototypes' source patches."""
        sources = ((self._entries[each.source], each.cell) for each in prototypes)
        return torch.stack([self._store.load([entry]).cells[0, cell] for entry, cell in sources])

    def likeness(self, cells: Tensor, patches: Tensor) -> Tensor:
        """cells [..., C] and patches [B, C] to cosines [..., B]."""
        return unit(cells - self._centre) @ unit(patches - self._centre).T

    def among(self, cells: Tensor, patches: Tensor) -> Tensor:
        """Whether each of cells [..., C] looks like any of patches [B, C]."""
        return self.likeness(cells, patches).amax(-1) >= ALIKE

    def showing(self, prototypes: Sequence[Prototype], patches: Tensor) -> list[bool]:
        """Whether each prototype's box holds a look-alike cell, if only at its edge."""
        grid, found = self._store.backbone.grid, []
        for each in prototypes:
            alike = self.among(self._store.load([self._entries[each.source]]).cells, patches)
            found.append(bool(widened(alike, grid, grid.window // 2)[0, each.cell]))
        return found


def widened(marked: Tensor, grid: Grid, reach: int) -> Tensor:
    """marked [N, U], and every cell within `reach` cells of a marked one."""
    image = marked.unflatten(1, (grid.side, grid.side)).float()
    return functional.max_pool2d(image, 2 * reach + 1, 1, reach).flatten(1) > 0
