"""Image bytes to pixels: the one decoder of training, evaluation and serving."""

import io
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from protolens.runtime.colour import to_srgb
from protolens.runtime.depth import DeepImage, is_deep
from protolens.runtime.headers import (
    MAX_BYTES,
    MAX_PIXELS,
    check_length,
    memory_cost,
    naming_the_cause,
    open_checked,
)
from protolens.schemas.errors import TooLargeError, UserError
from protolens.schemas.sidecar import Levels

# Part of the feature cache's key: raise it when the same bytes would give other pixels.
DECODER_VERSION = 2

Pixels = NDArray[np.uint8]
Source = bytes | IO[bytes]

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = [turn for orientation, turn in _TURNS.items() if orientation >= 5]


@dataclass(frozen=True)
class Photo:
    pixels: Pixels  # [size, size, 3]
    width: int  # of the upright image as sent
    height: int


def read_file(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UserError("The file cannot be read: it is a folder, a pipe or a device.")
        check_length(status.st_size)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"The file cannot be read: {error.strerror}.") from error


def has_image_header(path: Path) -> bool:
    """Whether a file starts as an image does, whatever it is called."""
    try:
        with path.open("rb") as file:
            open_checked(file)
    except TooLargeError:
        return path.stat().st_size <= MAX_BYTES
    except OSError, UserError:
        return False
    return True


class Encoded:
    """An image whose header has been read and checked. Its pixels can be asked for once."""

    def __init__(self, source: Source, size: int, levels: Levels | None = None) -> None:
        """`size` is the side that will be asked for; a JPEG decodes at no less than twice it.

        `levels` is the range of the deep images that the model was trained on.
        """
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        self._image = open_checked(file)
        self._file, self._size, self._levels = file, size, levels
        self._stored_size = self._image.size
        self._is_deep = is_deep(self._image)
        self._drafted = self._image.draft(None, (2 * size, 2 * size))

    @property
    def pixel_count(self) -> int:
        """The memory that decoding takes, in pixels of 8 bytes, and at most `MAX_PIXELS`."""
        # A progressive JPEG is held at full scale.
        progressive = self._image.info.get("progressive")
        width, height = self._stored_size if progressive else self._image.size
        return min(round(width * height * memory_cost(self._image)), MAX_PIXELS)

    @property
    def encoding(self) -> str:
        """The same for the frames of one camera, and seldom for a photo and its copy."""
        tables = getattr(self._image, "quantization", None)
        return f"{self._image.format} {self._stored_size} {tables}"

    def upright(self) -> tuple[Image.Image, tuple[int, int]]:
        """The RGB picture, perhaps at reduced scale, and its full upright (width, height)."""
        picture, turn = self._load(self._levels)
        self.release()
        width, height = self._stored_size if self._drafted else picture.size
        if turn is None:
            return picture, (width, height)
        return picture.transpose(turn), (height, width) if turn in _SIDEWAYS else (width, height)

    def photo(self) -> Photo:
        picture, (width, height) = self.upright()
        return Photo(resize(picture, self._size), width, height)

    def thumbnail(self) -> tuple[Image.Image, Levels | None]:
        """A square for comparing photos. A deep image fills its own range, which comes with it."""
        with naming_the_cause(self._file):
            extremes = self._deep.extremes() if self._deep else None
        picture, turn = self._load(extremes)
        # A reduced JPEG is rounded up to whole pixels, which would shift it against its copy.
        box = self._drafted[1] if self._drafted else None
        small = picture.resize((self._size, self._size), Image.Resampling.BILINEAR, box)
        return small if turn is None else small.transpose(turn), extremes

    def release(self) -> None:
        """Free the decoded pixels now, and leave the source open."""
        for name in ("_image", "_deep"):
            vars(self).pop(name, None)

    @cached_property
    def _deep(self) -> DeepImage | None:
        return DeepImage(self._image, lambda: open_checked(self._file)) if self._is_deep else None

    def _load(self, levels: Levels | None) -> tuple[Image.Image, Image.Transpose | None]:
        with naming_the_cause(self._file):
            self._image.load()
            orientation = self._image.getexif().get(ExifTags.Base.Orientation, 1)
            picture = to_srgb(self._deep.eight_bits(levels) if self._deep else self._image)
            return picture, _TURNS.get(orientation)


def resize(picture: Image.Image, size: int) -> Pixels:
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=2.0))


def decode(source: Source, size: int, levels: Levels | None = None) -> Photo:
    """What a model with a `size` x `size` input sees of these bytes."""
    return Encoded(source, size, levels).photo()


def open_upright(source: Source, size: int, levels: Levels | None = None) -> Image.Image:
    """The picture in its own proportions, for people to look at; see `Encoded` for `size`."""
    return Encoded(source, size, levels).upright()[0]
