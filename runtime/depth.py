"""Deep images, those of more than 8 bits, to 8 bits. Pillow's own conversion would clip them."""

import re
import sys
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageFile
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

from protolens.schemas.sidecar import Levels

_USUAL_BITS = (8, 10, 12, 14, 16, 24, 32)
# Filtering leaves floats a little outside the range that they were meant to have.
_OVERSHOOT = 0.25
# Maps mark a missing value with the largest float.
_NO_DATA = 1e30
_STRIP_PIXELS = 2**20
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def usual_levels(least: float, most: float, whole_numbers: bool) -> Levels:
    """The smallest usual range that holds the values: 0 to 1 for floats, or else a bit depth."""
    slack = 0 if whole_numbers else _OVERSHOOT
    reach = max(most, -least - 1 if whole_numbers else -least)
    tops = [1] * (not whole_numbers) + [2**bits - 1 for bits in _USUAL_BITS]
    top = next((top for top in tops if reach <= top + min(slack * top, 64)), reach)
    return (-top if least < -_OVERSHOOT * most else 0, top)


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Must be asked before the pixels are loaded."""
    return image.mode[0] in "IF" or any(
        _DEEP_COLOUR.fullmatch(_layout(at)) for at in image.tile[:1]
    )


class DeepImage:
    def __init__(self, image: ImageFile.ImageFile, reopen: Callable[[], ImageFile.ImageFile]):
        tags = getattr(image, "tag_v2", {})
        self._image, self._whole_numbers = image, image.mode != "F"
        self._white_is_zero = tags.get(PHOTOMETRIC_INTERPRETATION) == 0
        self._unsigned = image.mode == "I" and tags.get(SAMPLEFORMAT, (1,))[0] == 1
        image.load()
        self._low_bytes = _low_bytes(reopen()) if image.mode.startswith("RGB") else None

    def extremes(self) -> Levels:
        """The darkest and brightest values, apart from a sensor's lone dead or hot pixels."""
        least, most = np.inf, -np.inf
        for values in self._strips():
            beside = np.roll(values, 1, axis=1)
            least = np.fmin.reduce(np.maximum(values, beside), None, initial=least)
            most = np.fmax.reduce(np.minimum(values, beside), None, initial=most)
        least, most = (float(least), float(most)) if least <= most else (0, 0)
        return self._stored((least, most))[::-1] if self._white_is_zero else (least, most)

    def eight_bits(self, levels: Levels | None) -> Image.Image:
        black, white = self._stored(levels) if levels else self._usual()
        span = white - black or 1
        # Whole numbers get equal shares, which for a bit depth is a plain shift.
        gain, offset = (
            (256 / (span + np.sign(span)), 0) if self._whole_numbers else (255 / span, 0.5)
        )
        strips = (np.nan_to_num((values - black) * gain + offset) for values in self._strips())
        picture = Image.fromarray(
            np.concat([each.clip(0, 255).astype(np.uint8) for each in strips])
        )
        if self._image.mode == "RGBA":
            picture.putalpha(self._image.getchannel("A"))
        elif (clear := self._image.info.get("transparency")) is not None:
            opaque = (np.atleast_3d(values != clear).any(2) for values in self._strips())
            picture.putalpha(Image.fromarray(np.concat(list(opaque))))
        picture.info["icc_profile"] = self._image.info.get("icc_profile")
        return picture

    def _usual(self) -> Levels:
        least = most = 0.0
        for values in self._strips():
            least = np.fmin.reduce(values, None, initial=least)
            most = np.fmax.reduce(values, None, initial=most)
        levels = usual_levels(least, most, self._whole_numbers)
        return levels[::-1] if self._white_is_zero else levels

    def _stored(self, levels: Levels) -> Levels:
        """Brightness as this file stores it, and the other way round."""
        top = 65535 if self._whole_numbers else 1
        return (top - levels[0], top - levels[1]) if self._white_is_zero else levels

    def _strips(self) -> Iterator[np.ndarray]:
        """Floats, a few rows at a time to bound the memory. A missing value is NaN."""
        width, height = self._image.size
        rows = max(_STRIP_PIXELS // width, 1)
        for top in range(0, height, rows):
            box = (0, top, width, min(top + rows, height))
            stored = np.asarray(self._image.crop(box))
            values = (stored.view(np.uint32) if self._unsigned else stored).astype(float)
            if self._low_bytes:
                values = (256 * values + np.asarray(self._low_bytes.crop(box)))[..., :3]
            yield (
                values if self._whole_numbers else np.where(abs(values) < _NO_DATA, values, np.nan)
            )


def _layout(tile: ImageFile._Tile) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _low_bytes(image: ImageFile.ImageFile) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""

    def swapped(tile: ImageFile._Tile) -> ImageFile._Tile:
        layout = _layout(tile)[:-1] + _OTHER_BYTE[_layout(tile)[-1]]
        return tile._replace(
            args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout
        )

    image.tile = [swapped(tile) for tile in image.tile]
    image.load()
    return image
