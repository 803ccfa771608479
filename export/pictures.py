"""The pictures in a bundle: prototype patches, and drawn probes for the start-up check."""

from pathlib import Path

import numpy as np
from PIL import Image

from protolens.data.drawn.scene import draw_scene
from protolens.data.photos import Photos
from protolens.runtime.boxes import cell_box
from protolens.runtime.bundle import patch_file
from protolens.runtime.images import Pixels, open_upright, resize
from protolens.runtime.parallel import in_order
from protolens.schemas.reasoning import Prototype
from protolens.schemas.run import RunRecord

_PATCH_SIDE = 128
_PROBES = 2


def write_patches(record: RunRecord, photos: Photos, folder: Path) -> None:
    entries = {entry.hash: entry for entry in record.photos("train")}

    def write(prototype: Prototype) -> None:
        photo = open_upright(photos.read(entries[prototype.source]), 3 * _PATCH_SIDE)
        patch = photo.crop(cell_box(prototype.cell, record.grid, *photo.size))
        patch.thumbnail((_PATCH_SIDE, _PATCH_SIDE))
        path = folder / patch_file(prototype.id)
        path.parent.mkdir(exist_ok=True)
        # Bare pixels, so that no comment, profile or EXIF of the photo comes along.
        Image.fromarray(np.asarray(patch)).save(path, quality=90)

    list(in_order(write, record.prototypes, "Cutting patches"))


def probe_images(size: int) -> Pixels:
    return np.stack(
        [resize(draw_scene(index, seed=index).picture, size) for index in range(_PROBES)]
    )
