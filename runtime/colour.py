"""Any 8-bit Pillow image to sRGB, as a viewer shows it on a white page."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_SRGB = ImageCms.createProfile("sRGB")
_WHITE = (255, 255, 255)


def to_srgb(image: Image.Image) -> Image.Image:
    """May reuse the memory of `image`, since a copy of a large photo is costly."""
    profile = image.info.get("icc_profile")
    alpha = None
    base = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.has_transparency_data:
        image = image if image.mode == base + "A" else image.convert(base + "A")
        alpha = image.getchannel("A")
    if image.mode != base:
        image = image.convert(base)
    if profile and (transform := _transform(profile, base)):
        image = transform.apply(image, image if base == "RGB" else None)
    elif base != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image.paste(_WHITE, mask=alpha.point(lambda value: 255 - value))
    return image


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where the pixels are sRGB already or, as in viewers, the profile is unusable."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(
            source, _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        colours = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
        converted = np.asarray(transform.apply(Image.fromarray(colours)), dtype=int)
        if np.abs(converted - colours).max() <= 1:
            return None
    return transform
