"""Batches of cached features, varied in feature space and labelled by the teacher."""

import torch
from torch import Tensor
from torch.nn import functional

from protolens.runtime.parallel import progress
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry
from protolens.training.features.memory_map import MemoryMap
from protolens.training.features.statistics import FeatureStatistics
from protolens.training.features.store import Digest, FeatureStore
from protolens.training.loop.batches import Batches, own_share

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
        self._statistics, self._columns = statistics, [MemoryMap() for _ in Digest._fields]
        steps = -(-len(entries) // store.BATCH)
        for features in progress(store.stream(entries), "Preparing", steps, "batch"):
            cells, outline, summary = store.digest(features)
            # Shifting commutes with whitening, which is then done once and not at every step.
            digest = cells, outline, statistics.teacher.whitened(summary)
            for column, rows in zip(self._columns, digest, strict=True):
                column.append(rows)
        self._summaries = statistics.teacher.whitened(statistics.summaries)
        self._counts = statistics.classes.bincount()
        self._starts = self._counts.cumsum(0) - self._counts
        directions = statistics.teacher.directions
        self._near = (directions @ directions.T).topk(min(_NEAR_CLASSES, len(directions))).indices
        # A photo has its first region again in the place of each look that it does not get.
        regions = recipe.regions
        self._narrow_share = 1 - regions.wide_share * regions.may_widen if regions else 0
        self._first_only_share = regions.first_only_share if regions else 0

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        recipe, statistics, count = self.recipe, self._statistics, len(indices)
        classes = self.classes[indices]
        neighbours = self._near[classes, torch.randint(self._near.shape[1], (count,))]
        any_class = torch.randint(self.class_count, (count,))
        drawn = [self._photo_of(each) for each in (classes, neighbours, any_class, any_class)]
        mixing = torch.rand(count, 1) * recipe.feature_mixing
        indices, classes, mixing, looks, kin, partner, one, other = map(
            own_share, (indices, classes, mixing, torch.rand(count), *drawn)
        )

        def shift(own: Tensor, sample: Tensor) -> Tensor:
            """Toward photos of its own and a near class, and by how two of some class differ."""
            toward = (sample[partner] - own) * mixing.view(-1, *[1] * (own.ndim - 1))
            toward.add_(sample[kin] - own, alpha=recipe.feature_blending)
            return toward.add_(sample[one] - sample[other], alpha=recipe.feature_noise)

        cells, outline, summary = (column[indices].float() for column in self._columns)
        cells += shift(outline, statistics.outlines)
        narrow, first_only = looks < self._narrow_share, looks < self._first_only_share
        cells[narrow, -1], cells[first_only] = cells[narrow, 0], cells[first_only, :1]
        labels = self._one_hot(classes).lerp(self._one_hot(statistics.classes[partner]), mixing)
        summary = functional.normalize(summary + shift(summary, self._summaries))
        cosines = summary @ statistics.teacher.directions.T
        taught = (recipe.teacher_sharpness * cosines).softmax(1)
        return cells, labels.lerp(taught, recipe.teacher_weight)

    def _photo_of(self, classes: Tensor) -> Tensor:
        return self._starts[classes] + torch.randint(2**30, classes.shape) % self._counts[classes]

    def _one_hot(self, classes: Tensor) -> Tensor:
        return functional.one_hot(classes, self.class_count).float()
