"""Batches of photos with the papers' augmentation, for a backbone that trains."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms import v2

from protolens.data.photos import Photos
from protolens.runtime.parallel import in_order
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry
from protolens.training.loop.batches import Batches, own_share

_SMOOTH = v2.InterpolationMode.BILINEAR
_AUGMENTATIONS = {
    "tesnet": [
        v2.RandomChoice(
            [
                v2.RandomRotation(15, _SMOOTH),
                v2.RandomPerspective(0.2, p=1),
                v2.RandomAffine(0, shear=(-10, 10, -10, 10), interpolation=_SMOOTH),
                v2.ElasticTransform(alpha=100, sigma=10),
            ]
        ),
        v2.RandomHorizontalFlip(),
    ],
    "prototree": [
        v2.RandomPerspective(0.2),
        v2.ColorJitter(0.4, 0.4, 0.4, 0.02),
        v2.RandomHorizontalFlip(),
        v2.RandomAffine(10, translate=(0.05, 0.05), shear=2, interpolation=_SMOOTH),
    ],
}


class AugmentedBatches(Batches):
    def __init__(
        self, recipe: Recipe, classes: Tensor, photos: Photos, entries: list[Entry]
    ) -> None:
        super().__init__(recipe, classes)
        self._photos, self._entries = photos, entries
        self._augment = v2.RandomOrder(_AUGMENTATIONS[recipe.augmentation])

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        seeds, indices = own_share(torch.randint(2**31, indices.shape)), own_share(indices)
        entries = [self._entries[index] for index in indices.tolist()]
        decoded = in_order(
            lambda entry: self._photos.decode(entry, self.recipe.image_size), entries
        )
        images = []
        with torch.random.fork_rng(devices=[]):
            for photo, seed in zip(decoded, seeds.tolist(), strict=True):
                torch.default_generator.manual_seed(seed)
                images.append(self._augment(torch.tensor(photo.pixels).permute(2, 0, 1)))
        targets = functional.one_hot(self.classes[indices], self.class_count).float()
        return torch.stack(images).permute(0, 2, 3, 1), targets
