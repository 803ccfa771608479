"""Maps as pictures: red speaks for the target, and blue against it."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import sparse

from protolens.runtime.calibration import Floats

_FOR, _AGAINST = (228, 26, 28), (20, 90, 230)
_TILE, _COLUMNS, _CAPTION, _GAP = 256, 5, 28, 8


def resample(values: Floats, width: int, height: int, keep_sum: bool = False) -> Floats:
    """[H, W] to [height, width], each new pixel as the mean of the area that it covers."""
    scale = values.size / (width * height) if keep_sum else 1
    rows, columns = _overlaps(height, values.shape[0]), _overlaps(width, values.shape[1])
    return rows @ (columns @ (values.T * scale).astype(np.float32)).T


def overlay(picture: Image.Image, values: Floats) -> Image.Image:
    """The map [H, W], of any size, over a pale copy of the picture."""
    # A few extreme pixels would leave all others pale.
    limit = np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1
    floor = max(float(values.min()), 0) if values.min() < limit else 0
    result = picture.convert("L").point(lambda level: 110 + level * 145 // 255).convert("RGB")
    for colour, side in ((_FOR, values), (_AGAINST, -values)):
        strength = ((side - floor) / (limit - floor)).clip(0, 1)
        alpha = Image.fromarray((strength * 215).astype(np.uint8))
        result.paste(colour, mask=alpha.resize(picture.size, Image.Resampling.BILINEAR))
    return result


def contact_sheet(picture: Image.Image, maps: dict[str, Floats]) -> Image.Image:
    small = shrunk(picture, _TILE)
    tiles = {"image": small} | {name: overlay(small, values) for name, values in maps.items()}
    width, height = max(small.width, _TILE * 3 // 4) + _GAP, small.height + _CAPTION + _GAP
    size = (
        min(len(tiles), _COLUMNS) * width + _GAP,
        math.ceil(len(tiles) / _COLUMNS) * height + _GAP,
    )
    sheet, font = Image.new("RGB", size, "white"), ImageFont.load_default(15)
    for index, (name, tile) in enumerate(tiles.items()):
        x, y = _GAP + index % _COLUMNS * width, _GAP + index // _COLUMNS * height
        ImageDraw.Draw(sheet).text((x, y + 6), name, "black", font)
        sheet.paste(tile, (x, y + _CAPTION))
    return sheet


def shrunk(picture: Image.Image, side: int) -> Image.Image:
    """With `side` as its longer side."""
    scale = side / max(picture.size)
    return picture.resize(
        (max(round(picture.width * scale), 1), max(round(picture.height * scale), 1))
    )


def _overlaps(new: int, old: int) -> sparse.csr_array:
    """[new, old]: the share of each new pixel that each old one covers."""
    edges, starts = np.arange(new + 1)[:, None] * old / new, np.arange(old)
    shared = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    return sparse.csr_array((shared.clip(0) * new / old).astype(np.float32))
