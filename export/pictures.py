"""The pictures in a bundle: prototype patches, and drawn probes for the start-up check."""

from pathlib import Path

import numpy as np
from PIL import Image

from protolens.data.drawn.scene import draw_scene
from protolens.data.photos import Photos
from protolens.runtime.bundle import patch_file
from protolens.runtime.images import Encoded, Pixels, resize
from protolens.runtime.parallel import in_order
from protolens.schemas.reasoning import Prototype
from protolens.schemas.run import RunRecord

_PATCH_SIDE = 168
_PROBES = 2


def write_patches(record: RunRecord, photos: Photos, folder: Path) -> None:
    entries = {entry.hash: entry for entry in record.photos("train")}

    def write(prototype: Prototype) -> None:
        data = photos.read(entries[prototype.source])
        photo, (width, height) = Encoded(data, 3 * _PATCH_SIDE, photos.levels).upright()
        left, top, right, bottom = prototype.box
        across, down = photo.width / width, photo.height / height
        scale = min(_PATCH_SIDE / max(right - left, bottom - top), across)
        size = max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
        patch = photo.resize(size, box=(left * across, top * down, right * across, bottom * down))
        path = folder / patch_file(prototype.id)
        path.parent.mkdir(exist_ok=True)
        # Bare pixels, so that no comment, profile or EXIF of the photo comes along.
        Image.fromarray(np.asarray(patch)).save(path, quality=90)

    list(in_order(write, record.prototypes, "Cutting patches"))


def probe_images(size: int) -> Pixels:
    return _drawings(size, range(_PROBES))


def other_drawings(size: int) -> Pixels:
    """Their flat colours give activations that photos do not, and that int8 must not clip."""
    return _drawings(size, range(_PROBES, 3 * _PROBES))


def _drawings(size: int, numbers: range) -> Pixels:
    return np.stack([resize(draw_scene(each, seed=each).picture, size) for each in numbers])
