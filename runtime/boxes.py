"""The rules that turn a cell or a region into a rectangle of the photo."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from protolens.schemas.reasoning import Box, Grid

# Resizing to the canvas reads about this far beyond a pixel. So a region leaves out the rim of its
# window, and `seen` takes it in again.
RIM = 2


_ENLARGED = 224


def percentile_box(values: np.ndarray, width: int, height: int) -> Box:
    """TesNet's: around the map `values` [U], enlarged bicubically, from its 95th percentile up."""
    square = values.reshape(math.isqrt(values.size), -1).astype(np.float32)
    large = np.asarray(Image.fromarray(square).resize((_ENLARGED,) * 2, Image.Resampling.BICUBIC))
    high = large >= np.percentile(large, 95)
    rows, columns = np.flatnonzero(high.any(1)).tolist(), np.flatnonzero(high.any(0)).tolist()
    return (
        columns[0] * width // _ENLARGED,
        rows[0] * height // _ENLARGED,
        -(-(columns[-1] + 1) * width // _ENLARGED),
        -(-(rows[-1] + 1) * height // _ENLARGED),
    )


def cell_box(cell: int, grid: Grid, width: int, height: int) -> Box:
    """The window of cells averaged at `cell`, cut at the border and rounded outward to pixels."""
    row, column = divmod(cell, grid.side)
    reach, side = grid.window // 2, grid.side
    return (
        max(column - reach, 0) * width // side,
        max(row - reach, 0) * height // side,
        -(-min(column + reach + 1, side) * width // side),
        -(-min(row + reach + 1, side) * height // side),
    )


def seen_box(corners: Sequence[int], canvas: int, width: int, height: int) -> Box:
    """The window around these `corners` of the canvas, with every pixel that resizing mixed in."""
    left, top, right, bottom = corners
    (x0, x1), (y0, y1) = _read(left, right, canvas, width), _read(top, bottom, canvas, height)
    return x0, y0, x1, y1


def _read(start: int, stop: int, canvas: int, length: int) -> tuple[int, int]:
    """A bicubic filter reaches two pixels from the centre, of whichever picture is coarser.

    A much larger photo is first averaged in blocks, of up to half a pixel of the canvas.
    """
    scale = length / canvas
    reach = 2 * max(scale, 1) + max(scale / 2, 1) / 2
    first, last = (start + 0.5) * scale - reach, (stop - 0.5) * scale + reach
    low = min(math.floor(first) + 1, round((start - RIM) * scale))
    high = max(math.ceil(last) - 1, round((stop + RIM) * scale))
    return max(low, 0), min(high, length)
