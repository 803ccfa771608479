"""The papers' augmentations of one image [3, H, W]. Each draws from its own `Random`."""

from collections.abc import Callable
from random import Random

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as images

_SMOOTH = images.InterpolationMode.BILINEAR
# ProtoTree's corner crops keep the bird's box. With no boxes, they keep this share of each side.
_CORNER = 0.875


def tesnet_view(image: Tensor, chance: Random) -> Tensor:
    """One of a rotation, a skew, a shear and a grid distortion, mirrored half of the time."""
    change = chance.choice((_rotated, _skewed, _sheared, _distorted))
    return _mirrored(change(image, chance), chance)


def prototree_view(image: Tensor, chance: Random) -> Tensor:
    """The whole or one of four corners, and then four changes in a random order."""
    if chance.random() < 4 / 5:
        side, kept = image.shape[-1], round(image.shape[-1] * _CORNER)
        top, left = (chance.choice((0, side - kept)) for _ in range(2))
        image = images.resized_crop(image, top, left, kept, kept, [side, side])
    for change in chance.sample((_sometimes_skewed, _recoloured, _mirrored, _moved), 4):
        image = change(image, chance)
    return image


VIEWS: dict[str, Callable[[Tensor, Random], Tensor]] = {
    "tesnet": tesnet_view,
    "prototree": prototree_view,
}


def _mirrored(image: Tensor, chance: Random) -> Tensor:
    return image.flip(-1) if chance.random() < 0.5 else image


def _rotated(image: Tensor, chance: Random) -> Tensor:
    return images.rotate(image, chance.uniform(-15, 15), _SMOOTH)


def _sheared(image: Tensor, chance: Random) -> Tensor:
    shear = chance.sample((chance.uniform(-10, 10), 0.0), 2)
    return images.affine(image, 0, [0, 0], 1, shear, _SMOOTH)


def _moved(image: Tensor, chance: Random) -> Tensor:
    shift = [chance.uniform(-0.05, 0.05) * side for side in image.shape[1:]]
    angle, shear = chance.uniform(-10, 10), chance.uniform(-2, 2)
    return images.affine(image, angle, shift, 1, [shear, 0], _SMOOTH)


def _skewed(image: Tensor, chance: Random) -> Tensor:
    """Each corner moves inward by up to 0.2 of half the side."""
    last = image.shape[-1] - 1
    corners = [[0, 0], [last, 0], [last, last], [0, last]]
    moved = [[abs(at - chance.randint(0, last // 10)) for at in corner] for corner in corners]
    return images.perspective(image, corners, moved, _SMOOTH)


def _sometimes_skewed(image: Tensor, chance: Random) -> Tensor:
    return _skewed(image, chance) if chance.random() < 0.5 else image


def _distorted(image: Tensor, chance: Random) -> Tensor:
    """The inner corners of a 10 x 10 grid move by up to 5 pixels in 224."""
    generator = torch.Generator().manual_seed(chance.getrandbits(32))
    shifts = (torch.rand(1, 2, 9, 9, generator=generator) * 2 - 1) * 5 / 112
    shifts = functional.interpolate(
        functional.pad(shifts, (1, 1, 1, 1)), image.shape[1:], mode="bilinear", align_corners=True
    )
    return images.elastic(image, shifts.permute(0, 2, 3, 1), _SMOOTH)


def _recoloured(image: Tensor, chance: Random) -> Tensor:
    changes = images.adjust_brightness, images.adjust_contrast, images.adjust_saturation
    for change in chance.sample(changes, 3):
        image = change(image, chance.uniform(0.6, 1.4))
    return images.adjust_hue(image, chance.uniform(-0.02, 0.02))
