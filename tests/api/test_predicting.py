"""`protolens.load`, and what its model takes and gives."""

import io
import pickle
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import protolens


@pytest.fixture(scope="module")
def loaded(bundle_of):
    return protolens.load(str(bundle_of("prototree")))


def saved(picture, format_="PNG", **options):
    picture.save(file := io.BytesIO(), format_, **options)
    return file.getvalue()


def test_every_form_of_an_image_gets_the_http_reply(loaded, server, photo):
    options = {"alternatives": 1, "heatmaps": True, "contrast": "Bosk", "wording": True}
    query = options | {"model": "prototree"}
    served = server.client.post("/predict", params=query, content=photo.read_bytes()).json()
    array = np.asarray(Image.open(photo))
    forms = photo, str(photo), photo.read_bytes(), Image.open(photo), array, array / 255
    for image in (*forms, array[..., ::-1].copy()[..., ::-1]):
        assert loaded.predict(image, **options).model_dump(mode="json") == served


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_a_pillow_image_is_read_as_its_file_is_and_left_as_it_was(loaded, photo, mode):
    picture, exif = Image.open(photo).resize((700, 200)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.putalpha(picture.getchannel("G"))
    if mode == "I;16":
        picture = Image.fromarray(np.asarray(picture)[..., 0] * np.uint16(257))
    data = saved(picture.convert(mode), "JPEG" if mode == "CMYK" else "PNG", exif=exif)
    image = Image.open(io.BytesIO(data))
    reply = loaded.predict(image)
    assert reply == loaded.predict(data)
    assert (reply.image.width, image.size, image.mode) == (200, (700, 200), mode)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 20, 20), np.uint8), r"\[3, 20, 20\]"),
        (np.zeros((1, 20, 20, 3), np.uint8), "height, width"),
        (np.full((20, 20, 3), 200.0), "scale"),
        (np.full((20, 20, 3), np.nan), "scale"),
        (np.zeros((0, 20, 3), np.uint8), "empty"),
        (["photo.jpg"], "not a list"),
        (b"words", "not an image"),
        ("no such photo.jpg", "No such file"),
    ],
)
def test_what_is_no_image_is_refused_with_its_cause(loaded, image, cause):
    with pytest.raises(protolens.UserError, match=cause):
        loaded.predict(image)


def test_a_bad_option_and_a_cut_off_image_are_user_errors(loaded, photo):
    with pytest.raises(protolens.UserError, match="alternatives"):
        loaded.predict(photo, alternatives=-1)
    with pytest.raises(protolens.DamagedImageError):
        loaded.predict(Image.open(io.BytesIO(photo.read_bytes()[:2000])))


@pytest.mark.parametrize(("type_", "gain"), [("float32", 1 / 255), ("int32", 16), ("uint16", 257)])
def test_a_deep_grey_array_is_read_as_its_tiff_is(loaded, photo, type_, gain):
    array = (np.asarray(Image.open(photo).convert("L"), float) * gain).astype(type_)
    assert loaded.predict(array) == loaded.predict(saved(Image.fromarray(array), "TIFF"))


@pytest.mark.parametrize("shape", [(1, 2000), (2000, 1, 3), (1, 1, 1)])
def test_an_array_of_any_proportions_can_be_drawn(loaded, shape):
    reply = loaded.predict(np.zeros(shape, np.uint8))
    assert (reply.image.height, reply.image.width) == shape[:2]
    assert Image.open(io.BytesIO(reply.png())).format == "PNG"


def test_a_reply_shows_its_own_image_and_no_later_one(loaded, server, photo, tmp_path):
    served = server.client.post("/render?model=prototree", content=photo.read_bytes()).content
    array, file = np.array(Image.open(photo)), shutil.copy(photo, tmp_path / "photo.jpg")
    of_array, of_file = loaded.predict(array), loaded.predict(file)
    array[:] = 0
    assert of_file._repr_png_() == pickle.loads(pickle.dumps(of_array)).png() == served
    file.write_bytes(saved(Image.fromarray(array)))
    with pytest.raises(protolens.UserError, match="has changed"):
        of_file.png()
