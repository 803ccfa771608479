"""One pass over the training features, which gathers all that the later steps start from."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from runtime.parallel import progress
from schemas.run import Entry
from training.backbone import Features
from training.features import FeatureStore
from training.statistics import Probe, Scatter

# Statistics need no more photos than this, which keeps memory flat as a data set grows.
_SAMPLE, _SAMPLE_PER_CLASS = 6000, 30
_SALIENT_SHARE = 0.25
_CELLS_PER_PHOTO = 8


def summarise(features: Features) -> Tensor:
    """[N, 2C]: the pooled feature beside the saliency-weighted mean cell. For the probe only."""
    weights = functional.normalize(features.saliency, p=1)
    return torch.cat([features.pooled, (weights[:, None] @ features.cells)[:, 0]], 1).cpu()


def by_saliency(features: Features) -> Tensor:
    """Each photo's cells [N, U, C], the most salient first."""
    order = features.saliency.argsort(dim=1, descending=True, stable=True)
    return features.cells[torch.arange(len(order))[:, None], order].cpu()


def salient_count(cells: int) -> int:
    return max(round(cells * _SALIENT_SHARE), min(cells, 16))


@dataclass(frozen=True)
class Survey:
    probe: Probe
    summaries_scatter: Scatter
    pooled_means: Tensor  # [K, C]
    # A sample of the photos, sorted by class:
    classes: Tensor  # [M]
    summaries: Tensor  # [M, 2C]
    mean_cells: Tensor  # [M, C], over the salient cells
    cells: Tensor  # [M, 8, C], spread evenly over the salient ones, the most salient first


def survey(store: FeatureStore, entries: list[Entry], classes: Tensor) -> Survey:
    count, channels = int(classes.max()) + 1, store.backbone.channels
    scatter = Scatter(count, 2 * channels)
    quota, taken = max(_SAMPLE // count, _SAMPLE_PER_CLASS), Counter[int]()
    sampled = torch.zeros(len(entries), dtype=torch.bool)
    for index in sorted(range(len(entries)), key=lambda index: entries[index].hash):
        taken[int(classes[index])] += 1
        sampled[index] = taken[int(classes[index])] <= quota

    parts = []
    batches = torch.arange(len(entries)).split(32)
    streamed = zip(batches, store.stream(entries, 32), strict=True)
    for batch, features in progress(streamed, "Surveying", len(batches), "batch"):
        summaries, keep = summarise(features), sampled[batch]
        scatter.add(summaries, classes[batch])
        cells = by_saliency(features)[keep, : salient_count(features.cells.shape[1])]
        spread = torch.linspace(0, cells.shape[1] - 1, _CELLS_PER_PHOTO).long()
        parts.append((classes[batch][keep], summaries[keep], cells.mean(1), cells[:, spread]))
    columns = [torch.cat(column) for column in zip(*parts, strict=True)]
    order = columns[0].argsort(stable=True)
    sample = [column[order] for column in columns]
    return Survey(Probe.fit(scatter), scatter, scatter.means[:, :channels], *sample)
