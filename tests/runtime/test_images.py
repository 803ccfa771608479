import base64
import gzip
import io
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from protolens.data.drawn.scene import draw_scene
from protolens.data.listing import find_images
from protolens.runtime import avif
from protolens.runtime.images import MAX_BYTES, Encoded, decode, read_file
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


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM"])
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


GREY = np.array(PICTURE.convert("L"))
GREY[0, :4] = 0, 0, 255, 255


def deep(values, dtype, **options):
    return saved(Image.fromarray(np.asarray(values).astype(dtype)), "TIFF", **options)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        *((np.uint16, 0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)),
        *((np.int32, black, white) for black, white in [(0, 255), (0, 65535), (-1024, 1023)]),
        *((np.float32, black, white) for black, white in [(0, 1), (0, 255), (0, 4095), (-1, 1)]),
    ],
)
def test_a_deep_image_takes_the_smallest_usual_range(dtype, black, white):
    values = black + GREY / 255 * (white - black)
    assert difference(deep(values, dtype), saved(Image.fromarray(GREY))) < 1


def test_odd_values_do_not_change_the_range_of_floats():
    values = GREY / 255
    values[1, :4] = np.nan, -3.4e38, 1.04, -0.03
    assert difference(deep(values, np.float32), saved(Image.fromarray(GREY))) < 0.1


def test_white_may_be_zero():
    inverted = deep(65535 - GREY.astype(int) * 257, np.uint16, tiffinfo={262: 0})
    assert difference(inverted, saved(Image.fromarray(GREY))) == 0
    assert np.array_equal(
        decode(inverted, SIZE, (1000, 50000)).pixels,
        decode(deep(GREY.astype(int) * 257, np.uint16), SIZE, (1000, 50000)).pixels,
    )


def test_a_recorded_range_keeps_dark_and_bright_frames_comparable():
    frames = [deep(np.full((8, 8), value), np.uint16) for value in (250, 1000, 4000, 9000)]
    assert [decode(each, 4, (0, 4095)).pixels.max() for each in frames] == [15, 62, 250, 255]
    assert [decode(each, 4).pixels.max() for each in frames] == [250, 250, 250, 140]
    assert decode(saved(Image.new("L", (8, 8), 99)), 4, (0, 4095)).pixels.max() == 99


@pytest.mark.parametrize("gain", [1, 16, 257])
def test_deep_colour_keeps_its_low_bits(gain):
    values = (np.asarray(PICTURE).astype(int) * gain).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for row in values)
    assert difference(png(*PICTURE.size, 16, rows), saved(PICTURE)) == 0


@pytest.mark.parametrize("fault", ["a box of ties for each item", "alpha without a size"])
def test_avif_with_alpha_from_early_encoders(fault):
    picture = PICTURE.copy()
    picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    clean = saved(picture, "AVIF", speed=10)
    meta = dict(avif._boxes(clean))[b"meta"]
    boxes = dict(avif._boxes(meta[4:]))
    properties, ties = (content for _, content in avif._boxes(boxes[b"iprp"]))
    colour, alpha = ties[8 : 11 + ties[10]], ties[11 + ties[10] :]
    if fault == "alpha without a size":
        lists = [ties[:8] + colour + alpha[:2] + bytes([alpha[2] - 1]) + alpha[4:]]
    else:
        lists = [struct.pack(">II", 0, 1) + each for each in (colour, alpha)]
    boxes[b"iprp"] = avif._joined([(b"ipco", properties), *((b"ipma", each) for each in lists)])
    faulty = avif._joined([(b"meta", meta[:4] + avif._joined(list(boxes.items())))])
    data = clean.replace(b"meta", b"free", 1) + faulty
    with pytest.raises((OSError, RuntimeError)):
        Image.open(io.BytesIO(data))
    assert difference(data, clean) == 0


def test_a_48_megapixel_avif():
    data = saved(Image.new("L", (8000, 6000), 90), "AVIF", speed=10, subsampling="4:0:0")
    assert decode(data, 8).pixels.mean() == pytest.approx(90, abs=1)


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


def png(width, height, bits=8, rows=b""):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def test_each_refusal_names_its_cause():
    assert refusal(b"") == "empty_image"
    assert refusal(b"http://127.0.0.1/photo.jpg") == "not_an_image"
    assert refusal(saved(PICTURE, "JPEG")[:2000]) == "damaged_image"
    assert refusal(bytes(MAX_BYTES + 1)) == "too_large"
    assert refusal(png(9000, 9000)) == refusal(png(10**5, 10**5)) == "too_large"
    assert Encoded(png(8160, 6144), SIZE).pixel_count > 50e6
    assert refusal(png(1, 63_000_000)) == refusal(png(70_000, 1)) == "too_large"
    assert refusal(b"P2 4000 4000 255 0") == "too_large"


def test_a_wrapped_image_is_told_from_a_damaged_one():
    data = saved(PICTURE)
    with pytest.raises(UserError, match="gzip"):
        decode(gzip.compress(data), SIZE)
    with pytest.raises(UserError, match="data URL"):
        decode(b"data:image/png;base64," + base64.b64encode(data), SIZE)


def test_a_costly_format_counts_for_more_memory():
    webp, plain = (Encoded(saved(PICTURE, kind), SIZE).pixel_count for kind in ("WEBP", "PNG"))
    assert webp == 1.5 * plain == 1.5 * 192 * 128
    data = saved(Image.new("RGB", (8, 8)), "WEBP", lossless=True)
    sides = struct.pack("<I", 7999 | 7999 << 14)
    assert refusal(data[:21] + sides + data[25:]) == "too_large"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "photo.jpg")
    with pytest.raises(UserError, match="pipe"):
        read_file(tmp_path / "photo.jpg")


@given(
    kind=st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM"]),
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
