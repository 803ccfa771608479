"""Marks such as watermarks: edges that stand at one place in a class's photos, and in no others.

They are looked for in the pixels, since a model can use a mark that none of its prototypes shows.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from protolens.data.photos import Photos
from protolens.runtime.boxes import cell_box
from protolens.runtime.images import Encoded
from protolens.runtime.parallel import in_order
from protolens.schemas.reasoning import Box, Grid, Prototype, Reasoning
from protolens.schemas.run import Entry
from protolens.training.features.backbone import average_window
from protolens.training.features.store import FeatureStore
from protolens.training.runs import Run

_SIDE, _GRID = 112, Grid(side=16, window=3)
_LEAST_PHOTOS, _MOST_PHOTOS = 8, 16
# Least `steadiness` of a mark. Unrelated photos give about 0, and an opaque stamp about 1.
_STEADY = 0.3
# The squared step in brightness below which an area is flat, and its edges are noise.
_FLAT = 1e-3
# A mark's edges are at least this share of its strongest. Gaps of twice `_GAP` pixels are closed.
_FAINT, _GAP = 0.1, 5
# The `overlap` from which a patch shows a mark, and is not merely beside it.
_SHOWN = 0.25


@dataclass(frozen=True, eq=False)
class Mark:
    examples: list[Entry]  # the clearest first
    area: Tensor  # [S, S]: whether it covers each pixel of a photo that is resized to a square
    box: Box  # around it, in pixels of the clearest example
    prototypes: list[int]  # ids of those that show it, the most first
    banned: bool

    @property
    def entry(self) -> Entry:
        return self.examples[0]

    @property
    def region(self) -> tuple[float, float, float, float]:
        """Its box in shares of a photo."""
        left, top, right, bottom = _bounds(self.area)
        return left / _SIDE, top / _SIDE, right / _SIDE, bottom / _SIDE

    def overlap(self, model: Reasoning, cell: int, corners: Box | None) -> float:
        """Of it and a patch in a photo that bears it, as a share of the smaller of the two."""
        if model.regions and corners:
            x0, y0, x1, y1 = (round(each * _SIDE / model.regions.canvas) for each in corners)
        else:
            x0, y0, x1, y1 = cell_box(cell, model.grid, _SIDE, _SIDE)
        patch = self.area[y0:y1, x0:x1]
        return int(patch.sum()) / min(patch.numel(), int(self.area.sum()))

    def touches(self, model: Reasoning, label: str, cell: int, corners: Box | None) -> bool:
        """Whether a patch of a photo of the class `label` holds any of it."""
        return label == self.entry.label and self.overlap(model, cell, corners) > 0

    def as_record(self, id_: int) -> Prototype:
        """As a run lists it among the banned."""
        return Prototype(
            id=id_, label=self.entry.label, source=self.entry.hash, cell=0, box=self.box
        )


def find_marks(run: Run, store: FeatureStore) -> list[Mark]:
    """At most one for each class."""
    by_label = defaultdict(list)
    for entry in sorted(run.record.photos("train"), key=lambda entry: entry.hash):
        by_label[entry.label].append(entry)
    samples = [each[:_MOST_PHOTOS] for each in by_label.values() if len(each) >= _LEAST_PHOTOS]

    def moments(sample: list[Entry]) -> tuple[Tensor, Tensor]:
        edges = _edges(store.photos, sample)
        return edges.mean(0), edges.square().mean(0).sum(0)

    found, marks = list(in_order(moments, samples, "Looking for marks")), []
    total = sum(mean for mean, _ in found)
    for sample, (mean, energy) in zip(samples, found, strict=True):
        others = (total - mean) / max(len(samples) - 1, 1)
        common = common_edges(mean, energy, others, len(sample))
        steadiness = _per_cell(common) / (_per_cell(energy) + _FLAT)
        if steadiness.max() >= _STEADY:
            marks.append(_mark(run, store.photos, sample, mean, _area(steadiness, common)))
    return marks


def common_edges(mean: Tensor, energy: Tensor, others: Tensor, count: int) -> Tensor:
    """[S, S]: the part of their edges' `energy` that `count` photos share, and others lack.

    `mean` [2, S, S] is their mean edge, and `others` that of other classes. Chance alone leaves
    1 / count in common.
    """
    return (count * (mean * (mean - others)).sum(0) - energy) / (count - 1)


def _area(steadiness: Tensor, common: Tensor) -> Tensor:
    """The common edges in the steady cells that join the steadiest, and what lies between them."""
    parts, _ = ndimage.label(steadiness.numpy() >= _STEADY)
    cells = ndimage.maximum_filter(parts == parts.flat[steadiness.argmax()], _GRID.window)
    edges = common.numpy() * np.kron(cells, np.ones((_SIDE // _GRID.side,) * 2))
    spread = ndimage.maximum_filter(np.pad(edges >= _FAINT * edges.max(), _GAP), 2 * _GAP + 1)
    return torch.tensor(ndimage.minimum_filter(spread, 2 * _GAP - 1)[_GAP:-_GAP, _GAP:-_GAP])


def _mark(run: Run, photos: Photos, sample: list[Entry], mean: Tensor, area: Tensor) -> Mark:
    record, clearness = run.record, (_edges(photos, sample) * mean * area).sum((1, 2, 3))
    order = clearness.argsort(descending=True, stable=True)
    examples = [sample[index] for index in order if clearness[index] >= clearness.max() / 2]
    _, (width, height) = Encoded(photos.read(examples[0]), 1).upright()
    x0, y0, x1, y1 = _bounds(area)
    box = x0 * width // _SIDE, y0 * height // _SIDE, x1 * width // _SIDE, y1 * height // _SIDE
    banned = any((each.source, each.box) == (examples[0].hash, box) for each in record.banned)
    mark = Mark(examples, area, box, [], banned)
    shown = {
        each.id: share
        for each in record.prototypes
        if each.label == mark.entry.label
        and (share := mark.overlap(record, each.cell, each.corners)) >= _SHOWN
    }
    return replace(mark, prototypes=sorted(shown, key=lambda id_: -shown[id_]))


def _bounds(area: Tensor) -> Box:
    (top, left), (bottom, right) = (each.tolist() for each in area.nonzero().aminmax(dim=0))
    return left, top, right + 1, bottom + 1


def _edges(photos: Photos, entries: list[Entry]) -> Tensor:
    """[N, 2, S, S]: steps in brightness, downward and across."""
    pixels = [torch.tensor(photos.decode(entry, _SIDE).pixels) for entry in entries]
    return torch.stack(torch.gradient(torch.stack(pixels).float().mean(3) / 255, dim=(1, 2)), 1)


def _per_cell(values: Tensor) -> Tensor:
    """[S, S] to the mean [side, side] over each cell's box."""
    cells = functional.adaptive_avg_pool2d(values[None], _GRID.side)
    return average_window(cells.view(1, -1, 1), _GRID).view(_GRID.side, -1)
