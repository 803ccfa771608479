"""One model's photos, and all that its stages need of them, each part made when first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.schemas.recipe import Recipe, Stage
from protolens.schemas.run import Entry, StageFigures
from protolens.training.features.sight import Sight
from protolens.training.features.statistics import FeatureStatistics, gather_statistics
from protolens.training.features.store import FeatureStore
from protolens.training.loop.batches import Batches
from protolens.training.loop.batches.augmented import AugmentedBatches
from protolens.training.loop.batches.cached import CachedBatches
from protolens.training.loop.fitting import Fitter, Objective
from protolens.training.models.network import Network


@dataclass
class Lesson:
    recipe: Recipe
    sight: Sight
    photos: Photos
    labels: list[str]
    training: list[Entry]
    held_out: list[Entry]
    checkpoints: Path | None = None
    figures: list[StageFigures] = field(default_factory=list)  # after each stage so far

    @cached_property
    def store(self) -> FeatureStore:
        """With the backbone as it is at the first use, which from then on stays frozen."""
        store = self.sight.store(self.photos)
        store.fill(self.training + self.held_out)
        return store

    @cached_property
    def statistics(self) -> FeatureStatistics:
        classes = self.classes_of(self.training)
        return gather_statistics(self.store, self.training, classes, len(self.labels))

    @cached_property
    def batches(self) -> Batches:
        classes = self.classes_of(self.training)
        if not self.recipe.frozen:
            return AugmentedBatches(self.recipe, classes, self.photos, self.training)
        return CachedBatches(self.recipe, classes, self.store, self.training, self.statistics)

    @property
    def fitter(self) -> Fitter:
        return Fitter(self.recipe, self.checkpoints)

    def fit(self, title: str, stage: Stage, network: Network) -> None:
        self.fitter.fit(title, stage, Objective(network), self.batches)

    def classes_of(self, entries: Sequence[Entry]) -> Tensor:
        index = {label: number for number, label in enumerate(self.labels)}
        return torch.tensor([index[entry.label] for entry in entries])

    def sample(self, count: int) -> list[Entry]:
        """Every class's first training photo, and an even sample of all, whatever the seed."""
        ordered = sorted(self.training, key=lambda entry: entry.hash)
        firsts = {entry.label: entry for entry in reversed(ordered)}
        return list(dict.fromkeys([*firsts.values(), *ordered[:count]]))
