"""Taking a picture that was cut out along a match's `seen` as one region again."""

from functools import cache

import numpy as np
from PIL import Image

from protolens.runtime.boxes import RIM
from protolens.runtime.images import Pixels
from protolens.schemas.reasoning import Regions

# On average, `seen` reaches this many pixels beyond the centre of its region's outermost pixel.
_REACH = 2


def as_region(picture: Image.Image, regions: Regions) -> Pixels:
    """A canvas from which the graph's wide look gets this picture, resized once as a window is.

    The picture itself as the canvas would be resized twice, and so be blurrier than its region was.
    """
    window = round(regions.canvas * regions.side)
    # A photo that was enlarged has a `seen` that is a little wider than the window.
    across, down = (
        min(max(_REACH - (RIM + 0.5) * length / window, 0), length / 4) for length in picture.size
    )
    inner = across, down, picture.width - across, picture.height - down
    small = picture.resize((window, window), Image.Resampling.BICUBIC, inner, reducing_gap=2.0)
    enlarge = _undoing_the_shrink(regions.canvas, window)
    canvas = enlarge @ np.asarray(small, np.float32).transpose(2, 0, 1) @ enlarge.T
    return np.ascontiguousarray(canvas.transpose(1, 2, 0).round().clip(0, 255), np.uint8)


@cache
def _undoing_the_shrink(canvas: int, window: int) -> np.ndarray:
    """[canvas, window]: the enlargement that bicubic shrinking turns back into the original."""
    identity = Image.fromarray(np.eye(canvas, dtype=np.float32))
    return np.linalg.pinv(np.asarray(identity.resize((canvas, window), Image.Resampling.BICUBIC)))
