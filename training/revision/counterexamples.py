"""Training photos with a banned patch pasted in, which show the add-on what to ignore.

Removing a prototype is not enough. A backbone spreads what it sees over all cells, so the other
prototypes can find a watermark without lying on it. Where a whole class carries the mark, no
cached feature tells the two apart. The same photo with and without the mark does.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from protolens.runtime.boxes import cell_box
from protolens.runtime.parallel import progress
from protolens.schemas.run import Entry
from protolens.training.features.backbone import average_window
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate
from protolens.training.loop.device import mixed_precision
from protolens.training.loop.fitting import Objective
from protolens.training.models.addons import Vocabulary
from protolens.training.models.head import Head
from protolens.training.models.similarity import max_over_cells, similarity_maps
from protolens.training.revision.lookalikes import ALIKE, LookAlikes

PAIRS = 192
_DONORS_PER_PATCH = 12
# As a share of the cells. A banned sky must not be pasted over the whole subject.
_LARGEST_CUTTING = 0.06
_PHOTOS_PER_STEP, _CELLS_PER_STEP = 2, 512
_HIDDEN_AXES = 8
_CELL_WEIGHT, _MATCH_WEIGHT = 50.0, 100.0


class _Cutting(NamedTuple):
    pixels: np.ndarray  # [size, size, 3]
    mask: np.ndarray  # [size, size]


def pasted_pairs(
    store: FeatureStore, entries: list[Entry], alike: LookAlikes, patches: Tensor
) -> Tensor:
    """[2, N, U, C]: some photos' cells as they are, and with a look-alike of `patches` pasted."""
    parts = (alike.likeness(each.cells, patches).amax(1).cpu() for each in store.stream(entries))
    likeness = concatenate(parts, len(entries))
    closest = likeness.topk(min(_DONORS_PER_PATCH, len(entries)), dim=0)
    donors = closest.indices[closest.values >= ALIKE].unique().tolist()
    cuttings = [_cut(store, entries[index], alike, patches) for index in donors[:PAIRS]]
    # Pasting teaches most on photos that have nothing like the patch.
    order = torch.randperm(len(entries)).tolist()
    order.sort(key=lambda index: bool(likeness[index].max() >= ALIKE))
    hosts = [entries[index] for index in order[:PAIRS]]

    backbone, pasted = store.backbone, []
    for number, host in enumerate(progress(hosts, "Pasting", len(hosts))):
        cutting = cuttings[number % len(cuttings)]
        if torch.rand(()) < 0.5:
            cutting = _moved(cutting)
        own = store.photos.decode(host, backbone.size).pixels
        pixels = torch.from_numpy(np.where(cutting.mask[..., None], cutting.pixels, own))
        with torch.no_grad(), mixed_precision(store.device):
            cells, _ = backbone(pixels[None].to(store.device))
        pasted.append(average_window(cells.float(), backbone.grid))
    return torch.stack([store.load(hosts).cells, torch.cat(pasted)])


def _cut(store: FeatureStore, entry: Entry, alike: LookAlikes, patches: Tensor) -> _Cutting:
    """The box of a photo's most alike cell, and those of the look-alikes nearest to it."""
    grid, size = store.backbone.grid, store.backbone.size
    likeness = alike.likeness(store.load([entry]).cells[0], patches).amax(1).cpu()
    best = divmod(int(likeness.argmax()), grid.side)
    cells = (likeness >= min(ALIKE, float(likeness.max()))).nonzero()[:, 0].tolist()
    cells.sort(key=lambda cell: math.dist(divmod(cell, grid.side), best))
    mask = np.zeros((size, size), bool)
    for cell in cells[: math.ceil(_LARGEST_CUTTING * len(likeness))]:
        left, top, right, bottom = cell_box(cell, grid, size, size)
        mask[top:bottom, left:right] = True
    return _Cutting(store.photos.decode(entry, size).pixels, mask)


def _moved(cutting: _Cutting) -> _Cutting:
    """To a random place at which it is still whole."""
    shifts = []
    for axis in (1, 0):
        used = np.flatnonzero(cutting.mask.any(axis))
        shifts.append(int(torch.randint(-used[0], len(cutting.mask) - used[-1], ())))
    return _Cutting(*(np.roll(part, shifts, (0, 1)) for part in cutting))


@torch.no_grad()
def blind(addon: Vocabulary, pairs: Tensor) -> None:
    """Hide from the add-on the directions along which pasting most moves cells [2, N, U, C].

    A loss alone cannot do it for a tree, whose words saturate on a mark and pass no gradient.
    """
    shifts = (pairs[1] - pairs[0]).flatten(0, 1)
    axes = torch.linalg.eigh((shifts.T @ shifts).double()).eigenvectors[:, -_HIDDEN_AXES:].float()
    addon.whiten -= axes @ axes.T @ addon.whiten


def cell_shift(head: Head, pairs: Tensor) -> Tensor:
    """Mean squared distance that pasting moves a latent cell, for pairs [2, J, C]."""
    own, pasted = head.addon(pairs).float()
    return (own.detach() - pasted).square().sum(1).mean()


def match_shift(head: Head, pairs: Tensor) -> Tensor:
    """Mean squared change that pasting makes to a best match, for pairs [2, N, U, C]."""
    maps = similarity_maps(head.similarity, head.addon(pairs.flatten(0, 1)), head.prototypes())
    own, pasted = max_over_cells(maps).chunk(2)
    return (own.detach() - pasted).square().mean()


class Ignoring(Objective):
    """Another objective, and that pasting changes neither a cell's latent nor any match.

    Only the pasted side is pulled, so that what a paste happens to cover keeps its meaning.
    """

    def __init__(self, inner: Objective, pairs: Tensor) -> None:
        super().__init__(inner.network)
        self._inner, self._pairs = inner, pairs

    def forward(self, inputs: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        head, cells = self.network.head, self._pairs.flatten(1, 2)
        some_cells = cells[:, torch.randint(cells.shape[1], (_CELLS_PER_STEP,))]
        some_photos = self._pairs[:, torch.randint(self._pairs.shape[1], (_PHOTOS_PER_STEP,))]
        return {
            **self._inner(inputs, targets, done),
            "pasted cells": _CELL_WEIGHT * cell_shift(head, some_cells),
            "pasted matches": _MATCH_WEIGHT * match_shift(head, some_photos),
        }
