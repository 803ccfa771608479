"""Batches for training: from cached features, or from augmented photos."""

import copy
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from protolens.schemas.recipe import Recipe
from protolens.training.loop.device import rank, world_size


class Batches(ABC):
    def __init__(self, recipe: Recipe, classes: Tensor) -> None:
        self.recipe, self.classes = recipe, classes
        self.class_count = int(classes.max()) + 1

    def epoch(self) -> list[Tensor]:
        """One epoch's batches of photo indices, drawn from torch's global generator."""
        size = epoch_size(self.recipe, self.classes)
        weights = self.classes.bincount().double()[self.classes] ** -self.recipe.balancing
        ticks = (torch.arange(size) + torch.rand(1, dtype=torch.float64)) / size
        drawn = torch.searchsorted(weights.cumsum(0) / weights.sum(), ticks)
        drawn = drawn.clamp(max=len(self.classes) - 1)[torch.randperm(size)]
        return list(drawn.split(self.recipe.batch_size))

    def with_noise(self, noise: float) -> Batches:
        """The same photos, with this `feature_noise`."""
        batches = copy.copy(self)
        batches.recipe = self.recipe.model_copy(update={"feature_noise": noise})
        return batches

    @abstractmethod
    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """This rank's share of the inputs, and their targets [N, K]."""


def epoch_size(recipe: Recipe, classes: Tensor) -> int:
    """Images in an epoch, in whole batches. Leaves count them, so each class needs a few dozen."""
    least = max(recipe.least_epoch, 25 * (int(classes.max()) + 1) if recipe.least_epoch else 0)
    size = max(len(classes) * recipe.views_per_epoch, least)
    return -(-size // recipe.batch_size) * recipe.batch_size


def own_share(values: Tensor) -> Tensor:
    """Every rank draws the whole batch's random numbers, so the ranks' count changes nothing."""
    return values[rank() :: world_size()]
