import os
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from protolens.data.listing import list_photos
from protolens.inspection import inspect
from protolens.schemas.errors import UserError
from tests.data.support import BOTH, picture, put, reasons, save, totals


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


def listed(data):
    return {(each.path, each.label, each.split) for each in list_photos(data).photos}


def test_folders_as_people_have_them(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Mésange")
    photos = {
        ("set/Train/猫/2024/a.JPG", "猫", "train"),
        (f"set/Train/{decomposed}/b.heic", "Mésange", "train"),
        ("set/VALID/mésange/c.Png", "Mésange", "val"),
        ("set/test/猫/d.webp", "猫", "test"),
    }
    litter = ["set/Train/猫/._a.JPG", "set/Train/猫/Thumbs.db", "set/Train/.trash/e.jpg"]
    touch(tmp_path, *(path for path, _, _ in photos), *litter, "__MACOSX/x/f.jpg", "set/cover.jpg")
    assert listed(tmp_path) == photos
    assert "cover.jpg" in "".join(list_photos(tmp_path).notes)


@pytest.mark.parametrize(
    "classes",
    [
        ("train", "plane"),
        ("valid", "invalid"),
        ("test_tube", "bullet_train"),
        ("mask", "no_mask"),
        ("photos", "drawings"),
    ],
)
def test_a_class_may_be_named_like_something_else(tmp_path, classes):
    for label in classes:
        save(tmp_path, f"{label}/1.png")
    assert {label for _, label, _ in listed(tmp_path)} == set(classes)


@pytest.mark.parametrize(
    ("train", "test", "others"),
    [
        ("training_set/{}", "test_set/{}", []),
        ("TrainData/{}", "TESTSET/{}", []),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}", ["seg_pred/seg_pred"]),
        ("x/y/train2017/images/{}", "x/y/Testing Images/{}", ["x/samples"]),
        ("train/{}", "test/{}", ["unlabeled", "copy/train/cat", "val/images"]),
        ("{}/train", "{}/test", []),
        ("{}", "test/{}", []),
        ("{}/day", None, ["test", "unlabelled", "images"]),
        ("train/{}", None, ["test", "val/val"]),
        ("images/{}", None, ["test_images"]),
        ("Dataset/{}", None, ["samples"]),
        ("{}", None, ["pets/cat", "pets/dog"]),
    ],
)
def test_splits_by_any_name_and_at_any_depth(tmp_path, train, test, others):
    photos = {
        (f"{folder.format(label)}/{label}.jpg", label, split)
        for folder, split in ((train, "train"), (test, "test"))
        for label in BOTH
        if folder
    }
    strays = {f"{folder}/9.jpg" for folder in others}
    touch(tmp_path, *(path for path, _, _ in photos), *strays)
    assert listed(tmp_path) == photos
    assert {each.file for each in list_photos(tmp_path).left_out} == strays


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ("train test", "without class folders"),
        ("train test extra", "look like splits"),
        ("images_1 images_2", "names no class"),
        ("day1/cat day1/dog day2/cat day2/dog", "the classes may be"),
        ("nut/train/good nut/test/bent pin/train/good pin/test/bent", "several data sets"),
    ],
)
def test_folders_that_name_no_classes_are_refused(tmp_path, folders, cause):
    touch(tmp_path, *(f"{folder}/1.jpg" for folder in folders.split()))
    with pytest.raises(UserError, match=cause):
        list_photos(tmp_path)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{label}/{n}.jpg", "{label}/{n}.png"),
        ("{label}/{n}.png", "{label}/{n}_mask_1.png"),
        ("{label}/{n}.jpg", "{label}/{n}-lesion.bmp"),
        ("{label}/img{n}.jpg", "{label}/Mask{n}.jpg"),
        ("{label}/images/{n}.jpg", "{label}/masks/{n}.png"),
        ("images/{label}/{n}.jpg", "segmentations/{label}/{n}.png"),
        ("{label}/{n}.jpg", "ground_truth/{n}_gt.png"),
    ],
)
def test_masks_are_left_out(tmp_path, photo, mask):
    put(tmp_path, photo)
    masks = [path for path, _ in put(tmp_path, mask)]
    for number, path in enumerate(masks):
        drawing = Image.new("L", (96, 96))
        ImageDraw.Draw(drawing).ellipse((number, 20, 7 * number, 40), fill=255)
        save(tmp_path, path, drawing)
    assert totals(tmp_path) == BOTH
    assert [reason[:9] for reason in reasons(tmp_path).values()] == ["a mask of"] * len(masks)


def test_photos_that_share_a_name_are_not_masks(tmp_path):
    put(tmp_path, "{label}/{n}.jpg", "{label}/{n}.png", "{label}/{n}_mask.png")
    assert totals(tmp_path) == {"cat": 18, "dog": 18}


def test_an_image_is_known_by_its_content(tmp_path):
    put(tmp_path, "{label}/{n}.ppm", count=4)
    for name in ("cat/a", "cat/b.jpg_large", "dog/c.dat", "dog/1.2.840"):
        save(tmp_path, name, kind="JPEG")
    (tmp_path / "dog/notes").write_text("BM is a dog. P1 too.")
    assert totals(tmp_path) == BOTH
    assert reasons(tmp_path) == {"dog/notes": "not an image"}


@pytest.mark.parametrize("fault", ["link", "1.dcm", "all.zip", "1.jpg"])
def test_a_class_that_cannot_be_read_is_refused(tmp_path, fault):
    put(tmp_path, "train/{label}/{n}.jpg")
    if fault == "link":
        (tmp_path / "train/fox").symlink_to(tmp_path / "unmounted")
    else:
        touch(tmp_path, f"train/fox/{fault}")
    with pytest.raises(UserError, match="fox"):
        inspect(tmp_path)


def test_what_is_no_data_set_is_refused(tmp_path):
    put(tmp_path, "photos/{label}/{n}.jpg", count=2)
    archive = shutil.make_archive(tmp_path / "photos", "gztar", tmp_path / "photos")
    for data, cause in (
        (archive, "Unpack"),
        (tmp_path / "photos/cat", "no labelled photos"),
        (tmp_path / "photos/cat/10.jpg", "neither"),
        (tmp_path / "photos", "too few photos"),
    ):
        with pytest.raises(UserError, match=cause):
            inspect(data)
    shutil.rmtree(tmp_path / "photos/dog")
    with pytest.raises(UserError, match="only 'cat'"):
        inspect(tmp_path / "photos")


def test_odd_files_are_named(tmp_path):
    put(tmp_path, "{label}/{n}.jpg")
    (tmp_path / "cat/loop").symlink_to(tmp_path)
    (tmp_path / "fox").mkdir()
    os.mkfifo(tmp_path / "cat/pipe.jpg")
    touch(tmp_path, os.fsdecode(b"caf\xe9.txt"))
    picture(0).save(tmp_path / "dog/cut.jpg")
    os.truncate(tmp_path / "dog/cut.jpg", 900)
    assert totals(tmp_path) == BOTH
    odd = {"cat/loop/", "fox/", "cat/pipe.jpg", "caf\\udce9.txt", "dog/cut.jpg"}
    assert reasons(tmp_path).keys() == odd
    assert "cut.jpg" in inspect(tmp_path).model_dump_json()


NAMES = st.sampled_from(["train", "test_set", "val", "images", "masks", "cat", "dog", "2024"])
FILES = st.sampled_from(["1.jpg", "1.png", "2.txt", "labels.csv"])


@given(st.sets(st.tuples(st.lists(NAMES, max_size=3).map(tuple), FILES), min_size=4, max_size=12))
def test_every_file_is_used_or_left_out_once(tmp_path_factory, files):
    root = tmp_path_factory.mktemp("layout")
    paths = ["/".join((*folders, name)) for folders, name in files]
    touch(root, *paths)
    try:
        listing = list_photos(root)
    except UserError:
        return
    named = [each.path for each in listing.photos] + [each.file for each in listing.left_out]
    assert sorted(named) == sorted(paths)
    assert not {"test_set", "val", "images"} & {each.label for each in listing.photos}
