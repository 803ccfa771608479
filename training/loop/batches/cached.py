"""Batches of cached features, varied in feature space and labelled by the probe."""

import torch
from torch import Tensor
from torch.nn import functional

from protolens.runtime.parallel import progress
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry
from protolens.training.features.memory_map import MemoryMap
from protolens.training.features.statistics import (
    FeatureStatistics,
    ranked_cells,
    salient_count,
    summarise,
)
from protolens.training.features.store import FeatureStore
from protolens.training.loop.batches import Batches, own_share
from protolens.training.loop.device import fast_dtype

# Cells of each photo in one step. A few that are not salient teach what must not match.
_SALIENT, _OTHERS, _OTHERS_KEPT = 24, 8, 48
_NEAR_CLASSES = 7


class CachedBatches(Batches):
    def __init__(
        self,
        recipe: Recipe,
        classes: Tensor,
        store: FeatureStore,
        entries: list[Entry],
        statistics: FeatureStatistics,
    ) -> None:
        super().__init__(recipe, classes)
        self._statistics, self._dtype = statistics, fast_dtype(store.device)
        cells = store.backbone.grid.side**2
        self._salient = salient_count(cells)
        self._others = min(cells - self._salient, _OTHERS_KEPT)
        self._rows = MemoryMap()
        spread = torch.linspace(self._salient, cells - 1, self._others).long()
        kept = torch.cat([torch.arange(self._salient), spread])
        starts = range(0, len(entries), 32)
        for start in progress(starts, "Preparing", len(starts), "batch"):
            features = store.load(chunk := entries[start : start + 32])
            ranked = ranked_cells(features.cells, store.relevance(chunk, features), kept)
            self._rows.append(torch.cat([ranked, summarise(features).unflatten(1, (2, -1))], 1))
        self._counts = statistics.classes.bincount()
        self._starts = self._counts.cumsum(0) - self._counts
        directions = statistics.probe.directions
        self._near = (directions @ directions.T).topk(min(_NEAR_CLASSES, len(directions))).indices

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        recipe, statistics, count = self.recipe, self._statistics, len(indices)
        picked = torch.cat(
            [
                torch.rand(count, self._salient).argsort(1)[:, :_SALIENT],
                torch.rand(count, self._others).argsort(1)[:, :_OTHERS] + self._salient,
            ],
            1,
        )
        classes = self.classes[indices]
        neighbours = self._near[classes, torch.randint(self._near.shape[1], (count,))]
        any_class = torch.randint(self.class_count, (count,))
        drawn = (self._photo_of(each) for each in (neighbours, any_class, any_class))
        mixing = torch.rand(count, 1) * recipe.feature_mixing
        indices, picked, classes, mixing, partner, one, other = map(
            own_share, (indices, picked, classes, mixing, *drawn)
        )

        rows = self._rows[indices]
        summaries = rows[:, -2:].flatten(1).float()
        own_mean = rows[:, : self._salient].mean(1).float()

        def shift(own: Tensor, sample: Tensor) -> Tensor:
            """Toward a photo of a near class, and by how two photos of some class differ."""
            return mixing * (sample[partner] - own) + recipe.feature_noise * (
                sample[one] - sample[other]
            )

        cells = rows[torch.arange(len(rows))[:, None], picked].to(self._dtype)
        cells += shift(own_mean, statistics.mean_cells)[:, None].to(self._dtype)
        labels = self._one_hot(classes).lerp(self._one_hot(statistics.classes[partner]), mixing)
        cosines = statistics.probe.cosines(summaries + shift(summaries, statistics.summaries))
        return cells, labels.lerp(
            (recipe.teacher_sharpness * cosines).softmax(1), recipe.teacher_weight
        )

    def _photo_of(self, classes: Tensor) -> Tensor:
        return self._starts[classes] + torch.randint(2**30, classes.shape) % self._counts[classes]

    def _one_hot(self, classes: Tensor) -> Tensor:
        return functional.one_hot(classes, self.class_count).float()
