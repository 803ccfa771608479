"""One pass over the training features, which gathers all that the later steps start from."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from protolens.runtime.parallel import progress
from protolens.schemas.run import Entry
from protolens.training.features.scatter import Probe, Scatter
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate_columns

# Statistics need no more photos than this, which keeps memory flat as a data set grows.
_SAMPLE, _SAMPLE_PER_CLASS = 6000, 30


@dataclass(frozen=True)
class FeatureStatistics:
    teacher: Probe  # on all that the head may see of a photo
    pooled_means: Tensor  # [K, C]
    # A sample of the photos, sorted by class:
    classes: Tensor  # [M]
    outlines: Tensor  # [M, R, C]
    summaries: Tensor  # [M, S]


def gather_statistics(
    store: FeatureStore, entries: list[Entry], classes: Tensor, class_count: int
) -> FeatureStatistics:
    sampled, scatter = _sample(entries, class_count), Scatter(class_count)
    pooled = Scatter(class_count)

    def sampled_rows(batch: Tensor) -> list[Tensor]:
        features = store.load([entries[index] for index in batch])
        _, outline, summary = store.digest(features)
        scatter.add(summary, classes[batch])
        pooled.add(features.pooled.cpu(), classes[batch])
        return [column[sampled[batch]] for column in (classes[batch], outline, summary)]

    batches = torch.arange(len(entries)).split(store.BATCH)
    parts = map(sampled_rows, progress(batches, "Gathering statistics", len(batches), "batch"))
    columns = concatenate_columns(parts, int(sampled.sum()))
    order = columns[0].argsort(stable=True)
    return FeatureStatistics(Probe.fit(scatter), pooled.means, *(each[order] for each in columns))


def _sample(entries: list[Entry], class_count: int) -> Tensor:
    """[N]: whether each photo is among the first of its class, by hash."""
    quota, taken = max(_SAMPLE // class_count, _SAMPLE_PER_CLASS), Counter[str]()
    sampled = torch.zeros(len(entries), dtype=torch.bool)
    for index in sorted(range(len(entries)), key=lambda index: entries[index].hash):
        taken[entries[index].label] += 1
        sampled[index] = taken[entries[index].label] <= quota
    return sampled
