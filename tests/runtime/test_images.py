import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from protolens.data.drawn.scene import draw_scene
from protolens.data.listing import find_images
from protolens.runtime.images import MAX_BYTES, Encoded, decode
from protolens.schemas.errors import UserError

PICTURE = draw_scene(0, seed=1).picture.resize((192, 128))
SIZE = 64


def saved(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def difference(one, other):
    return np.abs(decode(one, SIZE).pixels.astype(int) - decode(other, SIZE).pixels).mean()


def refusal(data):
    with pytest.raises(UserError) as caught:
        decode(data, SIZE)
    return caught.value.code


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"])
def test_every_format_gives_the_plain_picture(kind):
    assert (
        difference(
            saved(PICTURE, kind, quality=95) if kind != "TIFF" else saved(PICTURE, kind),
            saved(PICTURE),
        )
        < 3
    )


def test_unusual_jpegs_give_the_plain_picture():
    plain = saved(PICTURE)
    assert difference(saved(PICTURE, "JPEG", progressive=True), plain) < 3
    assert difference(saved(PICTURE.convert("CMYK"), "JPEG"), plain) < 3
    assert difference(saved(PICTURE, "JPEG") + b"a motion photo's video", plain) < 3
    other = [ImageOps.invert(PICTURE)]
    assert difference(saved(PICTURE, "MPO", save_all=True, append_images=other), plain) < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    exif, tagged = Image.Exif(), PICTURE.copy()
    exif[ExifTags.Base.Orientation] = tagged.getexif()[ExifTags.Base.Orientation] = orientation
    upright, data = ImageOps.exif_transpose(tagged), saved(PICTURE, kind, exif=exif.tobytes())
    photo = decode(data, SIZE)
    assert (photo.width, photo.height) == upright.size
    assert difference(data, saved(upright)) < 4


def test_transparency_is_shown_on_white():
    pixels = np.zeros((8, 8, 4), np.uint8)
    assert decode(saved(Image.fromarray(pixels)), 8).pixels.min() == 255
    pixels[..., 3] = 128
    assert decode(saved(Image.fromarray(pixels)), 8).pixels.mean() == pytest.approx(127, abs=1)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(kind):
    grey = PICTURE.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert difference(saved(deep, kind), saved(grey)) == 0


def test_a_colour_profile_is_converted_to_srgb():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    stored = Image.merge("RGB", PICTURE.split()[::-1])
    assert difference(saved(stored), saved(PICTURE)) > 10
    assert difference(saved(stored, icc_profile=swapped), saved(PICTURE)) < 1


def test_a_large_jpeg_decodes_at_reduced_scale_and_keeps_its_size():
    large = PICTURE.resize((3000, 2000))
    image = Encoded(saved(large, "JPEG"), SIZE)
    assert image.pixel_count == 375 * 250
    photo = image.photo()
    assert (photo.width, photo.height) == large.size
    assert difference(saved(large, "JPEG"), saved(large, "BMP")) < 2


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT")


def test_each_refusal_names_its_cause():
    assert refusal(b"") == "empty_image"
    assert refusal(b"http://127.0.0.1/photo.jpg") == "not_an_image"
    assert refusal(saved(PICTURE, "JPEG")[:2000]) == "damaged_image"
    assert refusal(bytes(MAX_BYTES + 1)) == "too_large"
    assert refusal(png_header(9000, 9000)) == refusal(png_header(10**5, 10**5)) == "too_large"
    assert Encoded(png_header(8160, 6144), SIZE).pixel_count > 50e6


@given(
    kind=st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"]),
    place=st.integers(0, 400),
    noise=st.binary(min_size=1, max_size=8),
)
def test_damaged_bytes_decode_or_are_refused(kind, place, noise):
    data = saved(PICTURE, kind)
    try:
        photo = decode(data[:place] + noise + data[place + len(noise) :], SIZE)
    except UserError:
        return
    assert photo.pixels.shape == (SIZE, SIZE, 3)


def test_real_files_of_every_kind(real_data):
    refused = {}
    for path in find_images(real_data / "formats"):
        try:
            assert decode(path.read_bytes(), SIZE).pixels.shape == (SIZE, SIZE, 3)
        except UserError as error:
            refused[path.name] = str(error)
    assert all("12" in name or "dnl" in name for name in refused), refused
    assert all("12 bits" in cause and "DNL" in cause for cause in refused.values())


def test_a_real_photo_in_four_orientations(real_data):
    first, *others = (path.read_bytes() for path in find_images(real_data / "formats/exif"))
    assert [difference(first, other) < 4 for other in others] == [True] * 3
