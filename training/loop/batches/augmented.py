"""Batches of photos with the papers' augmentation, for a backbone that trains."""

from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from protolens.data.photos import Photos
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry
from protolens.training.loop.batches import Batches, own_share
from protolens.training.loop.batches.augmentations import VIEWS
from protolens.training.loop.device import on_each_core


class AugmentedBatches(Batches):
    def __init__(
        self, recipe: Recipe, classes: Tensor, photos: Photos, entries: list[Entry]
    ) -> None:
        super().__init__(recipe, classes)
        self._photos, self._entries = photos, entries

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        seeds, indices = own_share(torch.randint(2**31, indices.shape)), own_share(indices)
        images = list(on_each_core(self._view, torch.stack([indices, seeds], 1).tolist()))
        targets = functional.one_hot(self.classes[indices], self.class_count).float()
        return torch.stack(images).permute(0, 2, 3, 1), targets

    def _view(self, job: list[int]) -> Tensor:
        index, seed = job
        pixels = self._photos.decode(self._entries[index], self.recipe.image_size).pixels
        return VIEWS[self.recipe.augmentation](torch.tensor(pixels).permute(2, 0, 1), Random(seed))
