"""Taking a picture that was cut out along a match's `seen` as one region again."""

import numpy as np
from PIL import Image

from protolens.runtime.boxes import RIM
from protolens.runtime.images import Photo, Pixels
from protolens.schemas.reasoning import Regions

# On average, `seen` reaches this many pixels beyond the centre of its region's outermost pixel.
_REACH = 2


def as_region(photo: Photo, regions: Regions) -> Pixels:
    """The canvas on which the picture's window lies as it did in the photo that it was cut from.

    A photo that was enlarged has a `seen` that is a little wider than the window.
    """
    canvas, window = regions.canvas, regions.canvas * regions.side
    across, down = (
        np.clip(_REACH - (RIM + 0.5) * length / window, 0, length / 4) * canvas / length
        for length in (photo.width, photo.height)
    )
    if not across and not down:
        return photo.pixels
    inner = across, down, canvas - across, canvas - down
    picture = Image.fromarray(photo.pixels)
    return np.asarray(picture.resize(picture.size, Image.Resampling.BICUBIC, inner))
