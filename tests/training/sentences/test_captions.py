import gzip
from types import SimpleNamespace

import pytest

from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry, photos_in
from protolens.training.sentences.captions import PhotoFinder, read_captions
from protolens.training.sentences.vocabulary import split_words


def record_of(*paths, data="/photos", copies=()):
    manifest = [
        Entry(
            path=path,
            hash=path,
            label=path.split("/")[-2],
            split=path.split("/")[0] if path.count("/") > 1 else "train",
            copy_of=dict(copies).get(path),
        )
        for path in paths
    ]
    return SimpleNamespace(
        manifest=manifest,
        data=data,
        labels=sorted({each.label for each in manifest}),
        photos=lambda split: photos_in(manifest, split),
    )


RECORD = record_of(
    *("train/cat/Tom.jpg", "train/cat/1.jpg", "train/dog/1.jpg", "train/dog/Zo\u00eb.png"),
    *("train/cat/again.jpg", "val/cat/2.jpg", "test/cat/1.jpg", "test/cat/same.jpg"),
    copies={"train/cat/again.jpg": "train/cat/Tom.jpg", "test/cat/same.jpg": "train/cat/1.jpg"},
)


def read(tmp_path, text, name="captions.csv"):
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    captions = read_captions(tmp_path / name, RECORD)
    texts = {each.path: list(map(" ".join, own)) for each, own in captions.of_photo.items()}
    return texts, " ".join(captions.notes)


@pytest.mark.parametrize(
    "name",
    [
        *("train/cat/Tom.jpg", "./train/cat/Tom.jpg", "cat/Tom.jpg", "Tom.jpg", "tom.JPG", "Tom"),
        *("/old/place/train/cat/Tom.jpg", "C:\\photos\\train\\cat\\Tom.jpg", "Tom.jpeg"),
    ],
)
def test_a_photo_is_found_however_its_path_is_written(name):
    assert [each.path for each in PhotoFinder(RECORD).find(name)] == ["train/cat/Tom.jpg"]


def test_a_path_into_another_folder_is_another_photo():
    assert not PhotoFinder(RECORD).find("train/dog/Tom.jpg")
    finder = PhotoFinder(record_of("cat/1.jpg", data="/photos/train"))
    assert finder.find("train/cat/1.jpg")
    assert not finder.find("test/cat/1.jpg")


@pytest.mark.parametrize("name", ["captions.csv", "captions.csv.gz"])
def test_a_table_is_read_as_a_spreadsheet_saves_it(tmp_path, name):
    text = "\ufeffOur pets\r\n\r\nFile name;Description\r\nZoe\u0308.png;Black, small.\r\n;\r\n"
    assert read(tmp_path, text.encode(), name)[0] == {"train/dog/Zo\u00eb.png": ["black , small"]}


def test_only_training_photos_are_used_and_every_other_row_is_counted(tmp_path):
    rows = (
        *("image,caption", "Tom.jpg,grey", "again.jpg,striped", "val/cat/2.jpg,secret"),
        *("test/cat/1.jpg,secret", "same.jpg,secret", "1.jpg,which", "gone.jpg,lost", "Tom.jpg,."),
    )
    texts, notes = read(tmp_path, "\n".join(rows).encode())
    assert texts == {"train/cat/Tom.jpg": ["grey", "striped"]}
    assert "Using 2 captions of 1 of 4 training photos." in notes
    assert "validation or test photos: 3" in notes
    assert "several images: 1, at line 7 (1.jpg)" in notes
    assert "no image: 1, at line 8 (gone.jpg)" in notes
    assert "no caption: 1, at line 9 (Tom.jpg)" in notes
    assert "classes without a caption: dog" in notes


@pytest.mark.parametrize("row", ["", "gone.jpg,lost", "test/cat/1.jpg,secret"])
def test_a_table_without_a_training_photo_is_refused(tmp_path, row):
    with pytest.raises(UserError, match=r"no caption of a training photo.*train/cat/Tom\.jpg"):
        read(tmp_path, f"image,caption\n{row}\n".encode())


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("It\u2019s RED.  A 2.5 cm, hook-like bill!", "it's red , a 2.5 cm , hook-like bill"),
        (", <b>red</b>\ufffd\ufffdwing ,, -", "b red b wing"),
        ("लाल चोंच", "लाल चोंच"),
        ("red " * 30 + ", " + "blue " * 30, "red " * 30),
        ("red " * 50, "red " * 40),
    ],
)
def test_a_caption_becomes_words_and_commas(caption, words):
    assert split_words(caption) == words.split()
