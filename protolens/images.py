"""The images that a Python program holds, as bytes for the one decoder."""

import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from protolens.runtime.images import MAX_BYTES, read_file
from protolens.runtime.render.canvas import fitted
from protolens.schemas.errors import DamagedImageError, EmptyImageError, NotAnImageError, UserError

type AnyImage = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

# A reply keeps no more of a picture than it needs to show it.
_KEPT_SIDE = 640
_TIFF_MODES = ("1", "L", "LA", "RGB", "RGBA", "CMYK", "I", "I;16", "I;16B", "I;16L", "F")


@dataclass(frozen=True)
class OnDisk:
    """A file's bytes, which are read again when needed, so that many replies take little memory."""

    path: Path
    checksum: int

    def __bytes__(self) -> bytes:
        if zlib.crc32(data := read_file(self.path)) != self.checksum:
            raise UserError(f"{self.path} has changed since it was classified.")
        return data


def encode(image: AnyImage) -> tuple[bytes, bytes | OnDisk]:
    """The image without loss, and what its reply keeps of it."""
    match image:
        case str() | os.PathLike():
            data = read_file(path := Path(image).absolute())
            return data, OnDisk(path, zlib.crc32(data))
        case bytes() | bytearray() | memoryview():
            return (data := bytes(image)), data
        case Image.Image():
            picture = _upright_copy(image)
        case np.ndarray():
            picture = _from_array(image)
        case _:
            raise NotAnImageError(
                "An image is a path, bytes, a Pillow image or a NumPy array, and not a "
                f"{type(image).__name__}."
            )
    if 0 in picture.size:
        raise EmptyImageError("The image is empty.")
    data = _as_tiff(picture)
    if max(picture.size) <= _KEPT_SIDE:
        return data, data
    small = picture.resize(fitted(picture.size, _KEPT_SIDE, _KEPT_SIDE), Image.Resampling.BOX)
    return data, _as_tiff(small)


def _upright_copy(image: Image.Image) -> Image.Image:
    try:
        picture = ImageOps.exif_transpose(image)
    except OSError as error:
        raise DamagedImageError(f"The image is truncated or damaged: {error}") from error
    if picture.has_transparency_data:
        return picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA")
    return picture if picture.mode in _TIFF_MODES else picture.convert("RGB")


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and array.shape[2:] not in ((3,), (4,)):
        raise NotAnImageError(
            "An array must be [height, width] for grey, or [height, width, 3 or 4] for RGB or "
            f"RGBA. This one is {list(array.shape)}."
        )
    if array.ndim == 2 and array.dtype.kind in "iuf" and array.dtype not in (np.uint8, np.uint16):
        # As in a TIFF of these values, which the decoder reads by the model's own range.
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
    elif array.dtype.kind == "f" and ((array >= 0) & (array <= 1)).all():
        array = (array * 255).round().astype(np.uint8)
    elif array.dtype != np.uint8 and (array.ndim == 3 or array.dtype not in (np.uint16, bool)):
        raise NotAnImageError(
            "A colour array must hold uint8, or floats from 0 to 1. The scale of these "
            f"{array.dtype} values is not known."
        )
    return Image.fromarray(array)


def _as_tiff(picture: Image.Image) -> bytes:
    """TIFF holds every depth and a colour profile. Only a picture too large for it is deflated."""
    for compression in ("raw", "tiff_adobe_deflate"):
        picture.save(file := io.BytesIO(), "TIFF", compression=compression)
        if len(data := file.getvalue()) <= MAX_BYTES:
            break
    return data
