import json
import unicodedata
from pathlib import Path

import pytest

from protolens.data.listing import list_photos
from protolens.inspection import inspect
from protolens.schemas.errors import UserError
from tests.data.support import BOTH, count, put, reasons, save, totals, write_table


def labels(data):
    return {each.path: each.label for each in list_photos(data).photos}


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.jpg,cat\nb/2.jpg,dog\n",
        "\ufeffMy photos\r\n\r\nLabel;File Name\r\ncat;a\\1.jpg\r\n;\r\n dog\xa0\0;b/2.jpg",
        'image\tnote\tclass\n"a/1.jpg"\t"x, y"\tcat\n\nb/2.jpg\t\tdog\n',
        "image_id,target\r1,cat\r2,dog",
        "filepaths,labels\n./A/1.JPG,cat\nC:\\Users\\me\\b\\2.jpg,dog",
        "filename, cat, dog, Unlabeled\n1.jpg,1,0,0\n2.jpg,0.0,1.0,0",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    save(tmp_path, "a/1.jpg"), save(tmp_path, "b/2.jpg")
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert labels(tmp_path / "labels.csv") == {"a/1.jpg": "cat", "b/2.jpg": "dog"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("on_disk", "written"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_in_any_encoding_and_form(tmp_path, encoding, on_disk, written):
    path = save(tmp_path, unicodedata.normalize(on_disk, "été/1.jpg"))
    row = [unicodedata.normalize("NFC" if encoding == "cp1252" else written, path), "Mésange œ"]
    assert labels(write_table(tmp_path / "t.csv", "path,label", [row], encoding)) == {path: row[1]}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1.jpg,cat", "header"),
        ("path,label 1.jpg,cat 2.jpg,Cat", "letter case"),
        ("path,label 1.jpg,1 2.jpg,1.0", "1.0"),
        ("path,label elsewhere.jpg,cat", "None of the files"),
        ("path,label,split 1.jpg,cat,holdout", "line 2"),
        *(
            (f"path,label 1.jpg,cat 2.jpg,{gap}", "missing")
            for gap in ("NA", "nan", "#N/A", "None")
        ),
        ("path,label 1.jpg,cat 2.jpg,cat|dog", "several labels"),
        ("path,label 1.jpg,cat 2.jpg,dog 3.jpg,cat+dog", "several labels"),
        ("path,cat,dog 1.jpg,1,0 2.jpg,1,1", "only one label"),
        ("path,label 4.jpg,cat", "could be any of"),
    ],
)
def test_an_ambiguous_table_names_its_cause(tmp_path, rows, cause):
    for path in ("1.jpg", "2.jpg", "3.jpg", "a/4.jpg", "b/4.jpg"):
        save(tmp_path, path)
    (tmp_path / "labels.csv").write_text("\n".join(rows.split()))
    with pytest.raises(UserError, match=cause):
        list_photos(tmp_path / "labels.csv")


def test_labels_that_only_look_suspect(tmp_path):
    names = ["None", "Scratch", "Scratch, deep", "A/B", "1.1", "1.10", "unknown"]
    rows = [(save(tmp_path, f"{at}.jpg"), f'"{name}"') for at, name in enumerate(names)]
    assert [*labels(write_table(tmp_path / "t.csv", "path,label", rows)).values()] == names


@pytest.mark.parametrize(
    ("header", "marks", "split"),
    [
        ("split", ("Validation", ""), "val"),
        ("is_valid", (True, False), "val"),
        ("is test", (1, 0), "test"),
        ("is_training_image", (0, 1), "test"),
        ("data set", ("test", "train"), "test"),
    ],
)
def test_a_column_marks_the_split(tmp_path, header, marks, split):
    rows = [(*row, marks[row[0][1] > "1"]) for row in put(tmp_path, "{n}.jpg")]
    assert count(write_table(tmp_path / "t.csv", f"name,label,{header}", rows), split) == 4


def test_a_folder_in_a_table_s_paths_may_name_the_split(tmp_path):
    rows = put(tmp_path, "valid/{n}.jpg", "invalid/{n}.jpg", "test/{n}.jpg", count=1)
    for more, val in (([], 0), (put(tmp_path, "train/{n}.jpg", count=1), 2)):
        table = write_table(tmp_path / "t.csv", "path,label", rows + more)
        splits = [each.split for each in list_photos(table).photos]
        assert (splits.count("val"), splits.count("test")) == (val, 2)


def test_a_competition_s_download(tmp_path):
    rows = [(Path(path).stem, label) for path, label in put(tmp_path, "train_images/{n}.jpg")]
    unlabelled = [path for path, _ in put(tmp_path, "test_images/{n}.jpg", count=2)]
    write_table(tmp_path / "train.csv", "id,label", rows)
    write_table(tmp_path / "test.csv", "id", [[path] for path in unlabelled])
    write_table(tmp_path / "sample_submission.csv", "id,label", [(at, "cat") for at in unlabelled])
    assert totals(tmp_path) == totals(tmp_path / "train.csv") == BOTH
    assert reasons(tmp_path).keys() == {*unlabelled, "test.csv", "sample_submission.csv"}


def test_a_table_in_each_split(tmp_path):
    for split, number in (("train", 4), ("test", 2)):
        rows = put(tmp_path, split + "/{n}.jpg", count=number)
        records = [json.dumps({"file_name": Path(at).name, "label": label}) for at, label in rows]
        (tmp_path / split / "metadata.jsonl").write_text("\n".join(records))
    assert (totals(tmp_path), count(tmp_path, "test")) == (BOTH, 4)


def test_a_table_for_each_split(tmp_path):
    rows = [(Path(path).name, label) for path, label in put(tmp_path, "images/{n}.jpg")]
    write_table(tmp_path / "lists/all.csv", "file,class", rows)
    write_table(tmp_path / "lists/val_labels.csv", "file,class", rows[::3])
    assert (totals(tmp_path), count(tmp_path, "val")) == (BOTH, 4)


def test_a_missing_photo_is_not_taken_for_its_namesake(tmp_path):
    rows = [*put(tmp_path, "{n}.jpg"), ("gone/10.jpg", "dog"), (save(tmp_path, "blank.jpg"), "")]
    table = write_table(tmp_path / "t.csv", "path,label", rows)
    assert totals(table) == BOTH
    assert reasons(table) == {
        "gone/10.jpg": "no such image (t.csv, line 14)",
        "blank.jpg": "has no label (t.csv, line 15)",
    }


def test_class_folders_beside_a_table(tmp_path):
    rows = put(tmp_path, "{label}/{n}.jpg")
    table = tmp_path / "table.csv"
    write_table(table, "path,label", [(path, "cat") for path, _ in rows])
    assert totals(tmp_path) == BOTH
    assert "not used" in reasons(tmp_path)["table.csv"]
    write_table(table, "path,furry,small", [(path, 1, 1) for path, _ in rows])
    assert totals(tmp_path) == BOTH
    write_table(table, "path,label,group", [(*row, at // 2) for at, row in enumerate(rows)])
    assert len(inspect(tmp_path).groups) == 6
    write_table(table, "path,label", [(row[0], "xy"[at % 2]) for at, row in enumerate(rows)])
    with pytest.raises(UserError, match="they differ"):
        inspect(tmp_path)
