"""Image bytes to pixels: the one decoder of training, evaluation and serving."""

import io
import re
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from protolens.runtime import avif
from protolens.runtime.colour import to_srgb
from protolens.runtime.depth import DeepImage, is_deep
from protolens.schemas.errors import (
    DamagedImageError,
    EmptyImageError,
    NotAnImageError,
    TooLargeError,
    UserError,
)
from protolens.schemas.sidecar import Levels

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
# JPEG's own limit. Pillow spends memory on each row, however short.
MAX_SIDE = 65_535
_MAX_SLOW_PIXELS = 2_000_000
# Naming the formats keeps Pillow from trying others, some of which start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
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
# These libraries decode into buffers of their own, which Pillow then copies.
_COPIES = {"WEBP": 4, "AVIF": 3, "HEIF": 3, "TIFF": 2}
# What a file is, by its first bytes, where Pillow cannot open it.
_UNREADABLE = (
    (
        rb"\xff\xd8",
        DamagedImageError,
        "The JPEG's header is truncated or damaged, or it is of a rare kind that is not "
        "supported (12 bits, or the height given last in a DNL marker).",
    ),
    (
        rb"II[*+]\0|MM\0[*+]",
        DamagedImageError,
        "The TIFF's header is damaged, or it is of a kind that is not supported (colour in "
        "floats, 64 bits, more than four channels, or a camera's raw file).",
    ),
    (rb"\x1f\x8b", NotAnImageError, "This is compressed with gzip. Unpack it first."),
    (rb"PK\x03\x04", NotAnImageError, "This is a zip archive or a document. Unpack it first."),
    (
        rb"\W*data:|/9j/|iVBORw0K",
        NotAnImageError,
        "This is a data URL or base64 text. Decode it, and give the image's own bytes.",
    ),
)

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# glibc lets each thread keep freed blocks of up to 32 MB: 500 MB after one huge image.
Image.core.set_block_size(64 * 2**20)
# Damaged metadata does not harm the picture.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")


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
            Encoded(file, 1)
    except TooLargeError:
        return path.stat().st_size <= MAX_BYTES
    except OSError, UserError:
        return False
    return True


class Encoded:
    """An image whose header has been read and checked, and whose pixels have not."""

    def __init__(self, source: Source, size: int, levels: Levels | None = None) -> None:
        """`size` is the side that will be asked for; a JPEG decodes at no less than twice it.

        `levels` is the range of the deep images that the model was trained on.
        """
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        if not (length := file.seek(0, io.SEEK_END)):
            raise EmptyImageError("The image is empty.")
        check_length(length)
        with _naming_the_cause(file):
            self._image = _open(file)
        self._file, self._size, self._levels = file, size, levels
        self._stored_size = width, height = self._image.size
        if width * height > MAX_PIXELS:
            raise _too_many_pixels()
        if max(width, height) > MAX_SIDE:
            raise TooLargeError(f"A side of the image is over the limit of {MAX_SIDE:,} pixels.")
        if width * height > _MAX_SLOW_PIXELS and _is_slow(self._image):
            raise TooLargeError(
                "A PPM of text, or of an unusual depth, has a limit of "
                f"{_MAX_SLOW_PIXELS // 10**6} megapixels. Save it as PNG or TIFF."
            )
        # Pillow calls an AVIF damaged if it has over half the pixels of Pillow's own limit.
        if self._image.format == "AVIF" and 2 * width * height > (Image.MAX_IMAGE_PIXELS or np.inf):
            Image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS
        self._is_deep = is_deep(self._image)
        self._drafted = self._image.draft(None, (2 * size, 2 * size))

    @property
    def pixel_count(self) -> int:
        """The memory that decoding takes, as that of so many RGB pixels, up to `MAX_PIXELS`."""
        image = self._image
        # A progressive JPEG is held at full scale.
        width, height = self._stored_size if image.info.get("progressive") else image.size
        copies = _COPIES.get(image.format or "", 1) + self._is_deep * 2
        copies += image.mode != "RGB" or image.has_transparency_data
        return min(width * height * copies, MAX_PIXELS)

    @property
    def encoding(self) -> str:
        """The same for the frames of one camera, and seldom for a photo and its copy."""
        tables = getattr(self._image, "quantization", None)
        return f"{self._image.format} {self._stored_size} {tables}"

    def upright(self) -> tuple[Image.Image, tuple[int, int]]:
        """The RGB picture, perhaps at reduced scale, and its full upright (width, height)."""
        picture, turn = self._load(self._levels)
        width, height = self._stored_size if self._drafted else picture.size
        if turn is None:
            return picture, (width, height)
        return picture.transpose(turn), (height, width) if turn in _SIDEWAYS else (width, height)

    def photo(self) -> Photo:
        picture, (width, height) = self.upright()
        return Photo(resize(picture, self._size), width, height)

    def thumbnail(self) -> tuple[Image.Image, Levels | None]:
        """A square for comparing photos. A deep image fills its own range, which comes with it."""
        with _naming_the_cause(self._file):
            extremes = self._deep.extremes() if self._deep else None
        picture, turn = self._load(extremes)
        # A reduced JPEG is rounded up to whole pixels, which would shift it against its copy.
        box = self._drafted[1] if self._drafted else None
        small = picture.resize((self._size, self._size), Image.Resampling.BILINEAR, box)
        return small if turn is None else small.transpose(turn), extremes

    def release(self) -> None:
        """Free the decoded pixels now, and leave the source open."""
        del self._image
        vars(self).pop("_deep", None)

    @cached_property
    def _deep(self) -> DeepImage | None:
        return DeepImage(self._image, lambda: _open(self._file)) if self._is_deep else None

    def _load(self, levels: Levels | None) -> tuple[Image.Image, Image.Transpose | None]:
        with _naming_the_cause(self._file):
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


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError, RuntimeError:
        file.seek(0)
        if file.read(12)[4:] == b"ftypavif":
            file.seek(0)
            with suppress(KeyError, ValueError):
                return Image.open(io.BytesIO(avif.mended(file.read())), formats=["AVIF"])
        raise


def _is_slow(image: ImageFile.ImageFile) -> bool:
    """Pillow decodes these in Python, a value at a time."""
    return any(tile.codec_name.startswith("ppm") for tile in image.tile)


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
        start = file.read(32)
        for pattern, kind, message in _UNREADABLE:
            if re.match(pattern, start, re.DOTALL):
                raise kind(message) from error
        raise NotAnImageError(
            f"This is not an image, or its header is damaged. The formats are {', '.join(FORMATS)}."
        ) from error
    except Exception as error:  # Pillow's plug-ins raise many types for bad bytes.
        raise DamagedImageError(f"The image is truncated or damaged: {error}") from error
