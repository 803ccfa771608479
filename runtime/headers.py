"""Opening an image's header: the formats, the limits, and the cause of each refusal."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image, ImageFile, UnidentifiedImageError
from PIL.TiffImagePlugin import ROWSPERSTRIP, TILELENGTH

from protolens.runtime import avif
from protolens.runtime.depth import is_deep
from protolens.schemas.errors import (
    DamagedImageError,
    EmptyImageError,
    NotAnImageError,
    TooLargeError,
)

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
# JPEG's own limit. Pillow spends memory on each row, however short.
MAX_SIDE = 65_535
# No image takes more than about 550 MB to decode.
_MAX_COSTED_PIXELS = 68_000_000
# Pillow decodes a PPM of text, or of an unusual depth, in Python, a value at a time.
_MAX_SLOW_PIXELS = 2_000_000
# Naming the formats keeps Pillow from trying others, some of which start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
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


def check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise TooLargeError(f"The image is over the limit of {MAX_BYTES // 2**20} MiB.")


def open_checked(file: IO[bytes]) -> ImageFile.ImageFile:
    if not (length := file.seek(0, io.SEEK_END)):
        raise EmptyImageError("The image is empty.")
    check_length(length)
    with naming_the_cause(file):
        image = _open(file)
    _check_size(image)
    return image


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


def memory_cost(image: ImageFile.ImageFile) -> float:
    """The peak of decoding, as a multiple of the 8 bytes a pixel that most images take."""
    match image.format:
        case "WEBP":
            return 2.6 if getattr(image, "is_animated", False) else 1.5
        case "AVIF":
            return 1.5 if image.mode == "RGBA" else 1
        case "HEIF":
            has_alpha, is_full = image.mode == "RGBA", image.info.get("chroma", 420) != 420
            if image.info.get("bit_depth", 8) > 8:
                return 3 if has_alpha else 2 if is_full else 1.3
            return 1.6 if has_alpha or is_full else 1
    has_colour = len(image.getbands()) > 2
    cost = 2.25 if has_colour and is_deep(image) else 1.25 if image.mode in ("I", "F") else 1
    # libtiff holds a whole strip beside the picture.
    tags = getattr(image, "tag_v2", {})
    rows = tags.get(TILELENGTH, tags.get(ROWSPERSTRIP, image.height))
    in_one_strip = image.format == "TIFF" and not (
        isinstance(rows, int) and 8 * rows <= image.height
    )
    return 1.5 * cost if in_one_strip and has_colour else cost


def _check_size(image: ImageFile.ImageFile) -> None:
    pixels = image.width * image.height
    if pixels > MAX_PIXELS:
        raise _too_many_pixels()
    if max(image.size) > MAX_SIDE:
        raise TooLargeError(f"A side of the image is over the limit of {MAX_SIDE:,} pixels.")
    is_slow = any(tile.codec_name.startswith("ppm") for tile in image.tile)
    if pixels > (limit := _MAX_SLOW_PIXELS if is_slow else _MAX_COSTED_PIXELS / memory_cost(image)):
        raise TooLargeError(
            f"This kind of {image.format} is costly to decode, and has a limit of "
            f"{limit // 10**6:.0f} megapixels. Make it smaller, or save it as an 8-bit PNG or JPEG."
        )
    # Pillow calls an AVIF damaged if it has over half the pixels of Pillow's own limit.
    if image.format == "AVIF" and 2 * pixels > (Image.MAX_IMAGE_PIXELS or np.inf):
        Image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS


def _too_many_pixels() -> TooLargeError:
    return TooLargeError(f"The image is over the limit of {MAX_PIXELS // 10**6} megapixels.")


@contextmanager
def naming_the_cause(file: IO[bytes]) -> Iterator[None]:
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
    except MemoryError:
        raise
    except Exception as error:  # Pillow's plug-ins raise many types for bad bytes.
        raise DamagedImageError(f"The image is truncated or damaged: {error}") from error
