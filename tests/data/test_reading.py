import shutil
import unicodedata
from collections import Counter

import pytest
from PIL import Image

from protolens.data.drawn.scene import draw_scene
from protolens.data.listing import list_photos
from protolens.data.manifest import build_manifest
from protolens.schemas.errors import UserError
from protolens.schemas.run import photos_in


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


def listed(data):
    return {(each.path, each.label, each.split) for each in list_photos(data).photos}


@pytest.fixture
def images(drawn, tmp_path):
    return shutil.copytree(drawn / "images", tmp_path / "images")


def test_folders_as_people_have_them(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Mésange")
    photos = {
        ("set/Train/猫/2024/a.JPG", "猫", "train"),
        (f"set/Train/{decomposed}/b.heic", "Mésange", "train"),
        ("set/VALID/Mésange/c.Png", "Mésange", "val"),
        ("set/test/猫/d.webp", "猫", "test"),
    }
    litter = ["set/Train/猫/._a.JPG", "set/Train/猫/Thumbs.db", "set/Train/.trash/e.jpg"]
    touch(tmp_path, *(path for path, _, _ in photos), *litter, "__MACOSX/x/f.jpg", "set/cover.jpg")
    assert listed(tmp_path) == photos
    assert "cover.jpg" in "".join(list_photos(tmp_path).notes)


def test_a_class_may_be_named_like_a_split(tmp_path):
    touch(tmp_path, "train/a.jpg", "plane/b.jpg")
    assert {label for _, label, _ in listed(tmp_path)} == {"train", "plane"}


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.jpg,cat\nb/2.jpg,dog\n",
        "\ufeffMy photos\r\n\r\nLabel;File Name\r\ncat;a\\1.jpg\r\n;\r\n dog\xa0\0;b/2.jpg",
        'image\tnote\tclass\n"a/1.jpg"\t"x, y"\tcat\n\nb/2.jpg\t\tdog\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    touch(tmp_path, "a/1.jpg", "b/2.jpg")
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert listed(tmp_path / "labels.csv") == {
        ("a/1.jpg", "cat", "train"),
        ("b/2.jpg", "dog", "train"),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a/1.jpg,cat\n", "header"),
        ("path,label\na/1.jpg,cat\nb/2.jpg,Cat\n", "letter case"),
        ("path,label\nelsewhere.jpg,cat\n", "None of the files"),
        ("path,label,split\na/1.jpg,cat,holdout\n", "line 2"),
    ],
)
def test_an_ambiguous_table_names_its_cause(tmp_path, text, cause):
    touch(tmp_path, "a/1.jpg")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        list_photos(tmp_path / "labels.csv")


def test_validation_comes_from_every_class_and_never_from_test(images):
    held_out = photos_in(build_manifest(list_photos(images)).entries, "val")
    assert set(Counter(each.label for each in held_out).values()) == {3}
    assert all(each.path.startswith("train/") for each in held_out)


def test_damage_and_duplicates_are_named_and_never_scored(images):
    (images / "train/Bosk/broken.jpg").write_bytes(b"\xff\xd8")
    shutil.copy(images / "train/Ardel/000.jpg", images / "test/Ardel/exact.jpg")
    Image.open(images / "train/Ardel/001.jpg").resize((200, 200)).save(
        images / "test/Ardel/small.png"
    )
    shutil.copy(images / "train/Ardel/002.jpg", images / "train/Bosk/misfiled.jpg")
    manifest = build_manifest(list_photos(images))
    used = {each.path for each in manifest.entries if not each.copy_of}
    for name in ("broken.jpg", "exact.jpg", "small.png", "misfiled.jpg"):
        assert name in "".join(manifest.notes)
        assert not any(path.endswith(name) for path in used)
    assert len(used) == 4 * 20 - 1


def test_a_set_that_cannot_work_is_refused(images, tmp_path):
    with pytest.raises(UserError, match="no labelled photos"):
        list_photos(images / "train/Ardel")
    for photo in images.glob("train/*/*.jpg"):
        if photo.name > "001.jpg":
            photo.unlink()
    with pytest.raises(UserError, match="too few photos"):
        build_manifest(list_photos(images))
    touch(tmp_path, "one/cat/1.jpg")
    with pytest.raises(UserError, match="only 'cat'"):
        build_manifest(list_photos(tmp_path / "one"))


def test_a_drawn_creature_fills_at_most_a_third_of_its_frame():
    for seed in range(40):
        left, top, right, bottom = draw_scene(seed % 9, seed).mask("creature").getbbox()
        assert (right - left) * (bottom - top) <= 256**2 / 3
    assert draw_scene(3, 5).picture == draw_scene(3, 5).picture
