"""One model's photos, and all that its stages need of them, each part made when first needed."""

import copy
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
from protolens.training.guidance import Guidance
from protolens.training.loop.batches import Batches
from protolens.training.loop.batches.augmented import AugmentedBatches
from protolens.training.loop.batches.cached import CachedBatches
from protolens.training.loop.batches.masked import MaskedBatches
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
    guidance: Guidance = field(default_factory=Guidance)
    member: int = 0  # of an ensemble

    @property
    def normal(self) -> int | None:
        return None if self.guidance.normal is None else self.labels.index(self.guidance.normal)

    def for_member(self, member: int) -> Lesson:
        """It shares the features and their statistics."""
        _ = self.batches
        lesson = copy.copy(self)
        lesson.member, lesson.figures = member, []
        lesson.checkpoints = self.checkpoints and self.checkpoints / f"member-{member}"
        return lesson

    @cached_property
    def marked(self) -> dict[Entry, Tensor]:
        """For the training photos whose regions show their mask: which chosen regions do."""
        if self.sight.chooser is None:
            return {}
        regions, masks = range(self.sight.chooser.windows.count), self.guidance.masks
        found = {
            entry: masks.shown(
                entry, [self.store.corners(entry, at) for at in regions], self.sight.size
            )
            for entry in self.training
            if entry in masks
        }
        return {entry: torch.tensor(flags) for entry, flags in found.items() if any(flags)}

    def unmarked(self, entries: Sequence[Entry], regions: int) -> Tensor:
        """[N, regions], for photos of one class. Where it has masks, only they give prototypes."""
        nothing = torch.zeros(regions, dtype=torch.bool)
        if not any(entry.label == entries[0].label for entry in self.marked):
            return nothing.expand(len(entries), -1)
        return ~torch.stack([self.marked.get(entry, nothing) for entry in entries])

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
        batches = CachedBatches(self.recipe, classes, self.store, self.training, self.statistics)
        if not self.marked:
            return batches
        return MaskedBatches(
            batches, [self.marked.get(each) for each in self.training], self.normal
        )

    @property
    def fitter(self) -> Fitter:
        seed = self.recipe.seed + 1000 * self.member
        return Fitter(self.recipe.model_copy(update={"seed": seed}), self.checkpoints)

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
