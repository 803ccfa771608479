"""One pass over the training features, which gathers all that the later steps start from."""

import itertools
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from protolens.runtime.parallel import progress
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Features
from protolens.training.features.relevance import ClassRelevance, salient_mean
from protolens.training.features.scatter import Probe, Scatter
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate_columns

# Statistics need no more photos than this, which keeps memory flat as a data set grows.
_SAMPLE, _SAMPLE_PER_CLASS = 6000, 30
_SALIENT_SHARE = 0.25
_CELLS_PER_PHOTO, _TELLING_PER_PHOTO = 8, 4
# Least relevance of a telling cell, where the best of its photo has 1.
_TELLING = 0.3


def summarise(features: Features) -> Tensor:
    """[N, 2C]: the pooled feature beside the saliency-weighted mean cell. For the probe only."""
    return torch.cat([features.pooled, salient_mean(features)], 1).cpu()


def ranked_cells(cells: Tensor, relevance: Tensor, ranks: Tensor) -> Tensor:
    """Of cells [N, U, C], those at `ranks` [R] or [N, R], where 0 is the most relevant."""
    order, rows = (
        relevance.cpu().argsort(dim=1, descending=True, stable=True),
        torch.arange(len(cells))[:, None],
    )
    return cells[rows, order[rows, ranks]].cpu()


def telling_count(relevance: Tensor) -> Tensor:
    """[N]: how many of a photo's cells may become prototypes. A small object has few."""
    return (relevance >= _TELLING).sum(1).cpu()


def salient_count(cells: int) -> int:
    return max(round(cells * _SALIENT_SHARE), min(cells, 16))


@dataclass(frozen=True)
class FeatureStatistics:
    probe: Probe
    summaries_scatter: Scatter
    pooled_means: Tensor  # [K, C]
    # A sample of the photos, sorted by class:
    classes: Tensor  # [M]
    summaries: Tensor  # [M, 2C]
    mean_cells: Tensor  # [M, C], over the salient cells
    cells: Tensor  # [M, 8, C], spread evenly over the salient ones
    telling: Tensor  # [M, 4, C], spread evenly over the telling ones


def gather_statistics(
    store: FeatureStore, entries: list[Entry], classes: Tensor
) -> FeatureStatistics:
    """It also gives the store its focus."""
    count, channels = int(classes.max()) + 1, store.backbone.channels
    sampled = _sample(entries, classes)
    some = list(itertools.compress(entries, sampled))
    store.focus = ClassRelevance.fit(store.stream(some), [entry.label for entry in some], channels)

    scatter, salient = Scatter(count, 2 * channels), salient_count(store.backbone.grid.side**2)
    spread = torch.linspace(0, salient - 1, _CELLS_PER_PHOTO).long()

    def sampled_rows(batch: Tensor) -> list[Tensor]:
        chunk = [entries[index] for index in batch]
        features = store.load(chunk)
        summaries, relevance = summarise(features), store.relevance(chunk, features)
        scatter.add(summaries, classes[batch])
        cells = ranked_cells(features.cells, relevance, torch.arange(salient))
        ranks = telling_count(relevance)[:, None] * torch.arange(_TELLING_PER_PHOTO)
        telling = ranked_cells(features.cells, relevance, ranks // _TELLING_PER_PHOTO)
        row = classes[batch], summaries, cells.mean(1), cells[:, spread], telling
        return [column[sampled[batch]] for column in row]

    batches = torch.arange(len(entries)).split(32)
    parts = map(sampled_rows, progress(batches, "Surveying", len(batches), "batch"))
    columns = concatenate_columns(parts, len(some))
    order = columns[0].argsort(stable=True)
    sample = [column[order] for column in columns]
    return FeatureStatistics(Probe.fit(scatter), scatter, scatter.means[:, :channels], *sample)


def _sample(entries: list[Entry], classes: Tensor) -> Tensor:
    """[N]: whether each photo is among the first of its class, by hash."""
    quota, taken = max(_SAMPLE // (int(classes.max()) + 1), _SAMPLE_PER_CLASS), Counter[str]()
    sampled = torch.zeros(len(entries), dtype=torch.bool)
    for index in sorted(range(len(entries)), key=lambda index: entries[index].hash):
        taken[entries[index].label] += 1
        sampled[index] = taken[entries[index].label] <= quota
    return sampled
