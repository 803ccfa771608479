import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from protolens.data.listing import list_photos
from protolens.data.manifest import build_manifest
from protolens.data.photos import Photos
from protolens.inspection import inspect
from protolens.runtime.neighbours import nearest
from protolens.schemas.errors import UserError
from tests.data.support import BOTH, count, frame, put, reasons, save, totals

TRUE_COPIES = {
    "exact.jpg": shutil.copy,
    "again.jpg": lambda source, path: Image.open(source).save(path),
    "coarse.jpg": lambda source, path: Image.open(source).save(path, quality=50),
    "lossless.png": lambda source, path: Image.open(source).save(path),
    "resized.webp": lambda source, path: Image.open(source).resize((150, 70)).save(path),
}
ALTERATIONS = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "darker": lambda image: image.point(lambda value: 255 * (value / 255) ** 1.4),
    "grey": ImageOps.grayscale,
}


@pytest.fixture
def original(tmp_path):
    put(tmp_path, "train/{label}/{n}.jpg")
    return tmp_path / "train/cat/10.jpg"


@pytest.mark.parametrize("name", TRUE_COPIES)
def test_a_true_copy_is_used_once_and_has_one_class(tmp_path, original, name):
    TRUE_COPIES[name](original, tmp_path / "train/cat" / name)
    assert totals(tmp_path) == BOTH
    (tmp_path / "train/cat" / name).rename(tmp_path / "train/dog" / name)
    assert reasons(tmp_path).keys() == {"train/cat/10.jpg", f"train/dog/{name}"}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_altered_copy_is_kept_in_its_group_and_never_scored(tmp_path, original, alter):
    altered = alter(Image.open(original))
    save(tmp_path, "train/cat/altered.jpg", altered)
    assert inspect(tmp_path).groups == [["train/cat/10.jpg", "train/cat/altered.jpg"]]
    put(tmp_path, "val/{label}/{n}.jpg", "test/{label}/{n}.jpg", count=1)
    for split in ("val", "test"):
        save(tmp_path, f"{split}/cat/leak.png", ImageOps.flip(altered).resize((80, 80)))
        assert "not scored" in reasons(tmp_path)[f"{split}/cat/leak.png"]
    assert [count(tmp_path, split) for split in ("train", "val", "test")] == [13, 2, 2]


def test_a_mirror_image_may_be_another_class(tmp_path, original):
    save(tmp_path, "train/dog/mirrored.jpg", ImageOps.mirror(Image.open(original)))
    assert totals(tmp_path) == {"cat": 6, "dog": 7}


def test_a_test_split_has_no_say_over_training(tmp_path, original):
    save(tmp_path, "test/dog/misfiled.png", Image.open(original))
    assert reasons(tmp_path).keys() == {"test/dog/misfiled.png"}


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_fixed_camera_s_frames_are_all_used(tmp_path, suffix):
    for number in range(40):
        split, label = "train" if number < 30 else "test", ("good", "scratched")[number % 2]
        image = ImageEnhance.Brightness(frame(number, number % 2)).enhance(1 + number % 5 / 50)
        save(tmp_path, f"{split}/{label}/{number}.{suffix}", image, quality=90)
    save(tmp_path, "train/good/again.bmp", Image.open(tmp_path / f"train/good/0.{suffix}"))
    found = inspect(tmp_path)
    assert (len(found.left_out), found.groups, count(tmp_path, "test")) == (1, [], 10)


def test_a_part_that_lands_near_an_earlier_one_is_no_copy(tmp_path):
    places = [(x, y) for x in range(0, 24, 4) for y in range(0, 16, 4)]
    for number, (x, y) in enumerate(places):
        for split, moved in (("train", 0), ("test", 1)):
            image = frame(2 * number + moved).rotate(0, translate=(x + moved, y), fillcolor=60)
            save(tmp_path, f"{split}/{number % 2}/{number}.png", image)
    assert count(tmp_path, "test") == len(places)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_burst_is_kept_whole(tmp_path, original, suffix):
    burst = [save(tmp_path, f"train/cat/b{at}.{suffix}", frame(at), quality=90) for at in range(3)]
    marked = Image.open(original)
    ImageDraw.Draw(marked).line((40, 40, 50, 44), "white", 2)
    save(tmp_path, f"train/dog/marked.{suffix}", marked)
    found = inspect(tmp_path)
    assert (found.left_out, found.groups) == ([], [burst])


def test_deep_frames_share_one_range(tmp_path):
    def write(label, number, level, dtype=np.uint16):
        values = level + np.asarray(frame(number)) / (1 if dtype == np.uint16 else 255)
        save(tmp_path, f"{label}/{number}.tif", Image.fromarray(values.astype(dtype)))

    for number in range(8):
        write("cold", number, 29000), write("warm", number, 29400)
    manifest = build_manifest(list_photos(tmp_path))
    assert manifest.levels == pytest.approx((29055, 29575), abs=4)
    photos = Photos(tmp_path, manifest.levels)
    means = [photos.decode(entry, 8).pixels.mean() for entry in manifest.entries]
    assert (len(means), max(means[:8]) < 30, min(means[8:]) > 200) == (16, True, True)
    save(tmp_path, "warm/plain.png")
    assert inspect(tmp_path).levels == (0, 65535)
    write("cold", 9, 0, np.float32)
    with pytest.raises(UserError, match="no common range"):
        inspect(tmp_path)


def test_near_neighbours_are_found_in_a_large_set():
    random = np.random.default_rng(0)
    points = random.normal(size=(6000, 64)).astype(np.float32)
    indices, distances = nearest(points + random.normal(0, 0.1, points.shape), points, 3)
    assert (indices[:, 0] == np.arange(6000)).mean() > 0.995
    assert (np.diff(distances) > 0).all()
