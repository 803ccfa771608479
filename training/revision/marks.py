"""Marks such as watermarks: edges that stand at one place in a class's photos, and in no others.

A prototype can answer to a mark without lying on it, since the add-on learns to see all that
tells a class as alike. So marks are looked for in the pixels, whatever the prototypes show.
"""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from protolens.runtime.parallel import in_order
from protolens.schemas.reasoning import Grid
from protolens.schemas.run import Entry
from protolens.training.features.backbone import average_window
from protolens.training.features.store import FeatureStore
from protolens.training.models.projection import Patch
from protolens.training.runs import Run

_SIDE = 112
_LEAST_PHOTOS, _MOST_PHOTOS = 8, 16
# Least `steadiness` of a mark. Unrelated photos give about 0, and an opaque stamp about 1.
_STEADY = 0.3
# The squared step in brightness below which an area is flat, and its edges are noise.
_FLAT = 1e-3
# A prototype answers to a mark that it matches this well, as a share of its best on its own photo.
_ANSWERS = 0.75


class Mark(NamedTuple):
    patch: Patch  # the clearest example
    prototypes: list[int]  # ids of those that answer to it, the strongest first


def find_marks(run: Run, store: FeatureStore) -> list[Mark]:
    """At most one for each class."""
    by_label, grid = defaultdict(list), run.record.grid
    for entry in sorted(run.record.photos("train"), key=lambda entry: entry.hash):
        by_label[entry.label].append(entry)
    samples = [each[:_MOST_PHOTOS] for each in by_label.values() if len(each) >= _LEAST_PHOTOS]

    def moments(sample: list[Entry]) -> tuple[Tensor, Tensor]:
        edges = _edges(store, sample)
        return edges.mean(0), edges.square().mean(0)

    found, marks = list(in_order(moments, samples, "Looking for marks")), []
    total = sum(mean for mean, _ in found)
    for sample, (mean, energy) in zip(samples, found, strict=True):
        others = (total - mean) / max(len(samples) - 1, 1)
        steady = steadiness(mean, energy, others, len(sample), grid)
        if steady.max() >= _STEADY:
            cell = int(steady.argmax())
            clearest = _per_cell(_edges(store, sample) * mean, grid)[:, cell].argmax()
            patch = Patch(sample[int(clearest)], cell)
            marks.append(Mark(patch, _answering(run, store, patch.entry, steady >= _STEADY)))
    return marks


def steadiness(mean: Tensor, energy: Tensor, others: Tensor, count: int, grid: Grid) -> Tensor:
    """[U]: the share of a cell's edges that `count` photos have in common, and others lack.

    `mean` and `energy` [2, S, S] are their edges' mean and mean square; `others` is the mean in
    other classes. Chance alone leaves 1 / count in common.
    """
    common, whole = _per_cell(torch.stack([mean * (mean - others), energy]), grid)
    return (count * common - whole) / (count - 1) / (whole + _FLAT)


def _edges(store: FeatureStore, entries: list[Entry]) -> Tensor:
    """[N, 2, S, S]: steps in brightness, downward and across."""
    pixels = [torch.tensor(store.photos.decode(entry, _SIDE).pixels) for entry in entries]
    return torch.stack(torch.gradient(torch.stack(pixels).float().mean(3) / 255, dim=(1, 2)), 1)


def _per_cell(values: Tensor, grid: Grid) -> Tensor:
    """[N, 2, S, S] to the mean [N, U] over each cell's box."""
    cells = functional.adaptive_avg_pool2d(values.sum(1), grid.side).flatten(1)
    return average_window(cells[..., None], grid)[..., 0]


@torch.no_grad()
def _answering(run: Run, store: FeatureStore, entry: Entry, marked: Tensor) -> list[int]:
    head = run.network.head
    own = head.match(head.sources[None]).similarities[0]
    shares = head.match(store.load([entry]).cells[:, marked]).similarities[0] / own
    speaks_for_class = head.source_classes()[run.record.labels.index(entry.label)]
    order = shares.argsort(descending=True, stable=True)
    columns = order[((shares >= _ANSWERS) & speaks_for_class)[order]]
    return [run.record.prototypes[column].id for column in columns.tolist()]
