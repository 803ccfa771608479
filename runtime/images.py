"""Image bytes to pixels: the one decoder of training, evaluation and serving."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from protolens.runtime.colour import to_srgb
from protolens.schemas.errors import (
    DamagedImageError,
    EmptyImageError,
    NotAnImageError,
    TooLargeError,
    UserError,
)

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
# Naming the formats keeps Pillow from trying others, some of which start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
# Part of the feature cache's key: raise it when the same bytes would give other pixels.
DECODER_VERSION = 1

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

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# glibc lets each thread keep freed blocks of up to 32 MB: 500 MB after one huge image.
Image.core.set_block_size(64 * 2**20)
# Our own pixel limit is lower than Pillow's, and damaged metadata does not harm the picture.
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True)
class Photo:
    pixels: Pixels  # [size, size, 3]
    width: int  # of the upright image as sent
    height: int


def check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise TooLargeError(f"The image is over the limit of {MAX_BYTES // 2**20} MiB.")


def read_file(path: Path) -> bytes:
    try:
        check_length(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"The file cannot be read: {error.strerror}.") from error


class Encoded:
    """An image whose header has been read and checked, and whose pixels have not."""

    def __init__(self, source: Source, size: int) -> None:
        """`size` is the side that will be asked for; a JPEG decodes at no less than twice it."""
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        if not (length := file.seek(0, io.SEEK_END)):
            raise EmptyImageError("The image is empty.")
        check_length(length)
        with _naming_the_cause(file):
            self._image = Image.open(file, formats=FORMATS)
        self._file, self._size = file, size
        self._stored_size = width, height = self._image.size
        if width * height > MAX_PIXELS:
            raise _too_many_pixels()
        self._reduced = self._image.draft(None, (2 * size, 2 * size)) is not None

    @property
    def pixel_count(self) -> int:
        """Pixels that decoding holds in memory. A progressive JPEG is held at full scale."""
        progressive = self._image.info.get("progressive")
        width, height = self._stored_size if progressive else self._image.size
        return width * height

    def upright(self) -> tuple[Image.Image, tuple[int, int]]:
        """The RGB picture, perhaps at reduced scale, and its full upright (width, height)."""
        with _naming_the_cause(self._file):
            self._image.load()
            orientation = self._image.getexif().get(ExifTags.Base.Orientation, 1)
            picture = to_srgb(self._image)
        width, height = self._stored_size if self._reduced else picture.size
        if orientation not in _TURNS:
            return picture, (width, height)
        full_size = (height, width) if orientation >= 5 else (width, height)
        return picture.transpose(_TURNS[orientation]), full_size

    def photo(self) -> Photo:
        picture, (width, height) = self.upright()
        return Photo(resize(picture, self._size), width, height)

    def release(self) -> None:
        """Free the decoded pixels now, and leave the source open."""
        del self._image


def resize(picture: Image.Image, size: int) -> Pixels:
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=2.0))


def decode(source: Source, size: int) -> Photo:
    """What a model with a `size` x `size` input sees of these bytes."""
    return Encoded(source, size).photo()


def open_upright(source: Source, size: int) -> Image.Image:
    """The picture in its own proportions, for people to look at; see `Encoded` for `size`."""
    return Encoded(source, size).upright()[0]


def _too_many_pixels() -> TooLargeError:
    return TooLargeError(f"The image is over the limit of {MAX_PIXELS // 10**6} megapixels.")


@contextmanager
def _naming_the_cause(file: IO[bytes]) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise _too_many_pixels() from error
    except UnidentifiedImageError as error:
        file.seek(0)
        if file.read(2) == b"\xff\xd8":
            raise DamagedImageError(
                "The JPEG's header is truncated or damaged, or it is of a rare kind that is not "
                "supported (12 bits, or the height given last in a DNL marker)."
            ) from error
        raise NotAnImageError(
            f"This is not an image, or its header is damaged. The formats are {', '.join(FORMATS)}."
        ) from error
    except Exception as error:  # Pillow's plug-ins raise many types for bad bytes.
        raise DamagedImageError(f"The image is truncated or damaged: {error}") from error
