"""What `evaluate` and `verify` make of photos that a bundle has seen."""

import json
import shutil

import pytest
from PIL import Image, ImageOps

from protolens.data.listing import list_photos
from protolens.evaluation import evaluate
from protolens.export.verification import verify
from protolens.runtime.bundle import Bundle, content_version
from protolens.runtime.seen import SEEN, write_seen
from protolens.runtime.storage import file_hash
from protolens.schemas.errors import UserError
from protolens.training.runs import Run
from tests.data.support import save


@pytest.fixture(scope="module")
def record(run_of):
    return Run.open(run_of("tesnet")).record


@pytest.fixture
def bundle(bundle_of, record, tmp_path):
    folder = shutil.copytree(bundle_of("tesnet"), tmp_path / "bundle")
    before = Bundle.open(folder)
    write_seen(folder, record.labels, record.manifest)
    return sealed(before)


def sealed(bundle):
    files = bundle.sidecar.files | {SEEN: file_hash(bundle.folder / SEEN)}
    sidecar = bundle.sidecar.model_copy(update={"files": files})
    sidecar = sidecar.model_copy(update={"version": content_version(sidecar)})
    Bundle(bundle.folder, sidecar).write_sidecar()
    return Bundle.open(bundle.folder)


def test_copies_of_seen_photos_are_not_scored(bundle, record, drawn, tmp_path):
    data = shutil.copytree(drawn / "images/test", tmp_path / "data")
    for split in ("train", "val"):
        for number, entry in enumerate(record.photos(split)[:6]):
            picture = Image.open(drawn / "images" / entry.path).resize((200, 200))
            picture = ImageOps.mirror(picture) if number % 2 else picture
            save(data, f"{entry.label}/{split}{number}.jpg", picture, quality=70)
    save(data, "Bosk/again.png", Image.open(data / "Bosk/000.jpg"))
    result = evaluate(bundle.folder, data)
    assert (result.count, result.split) == (16, "all")
    assert result.left_out == {
        "trained on, or a copy": 6,
        "used for calibration, or a copy": 6,
        "duplicates": 1,
    }
    assert result.interval[0] <= result.accuracy <= result.interval[1]
    assert ".jpg" not in (bundle.folder / SEEN).read_text()


def test_the_folder_that_was_trained_on_has_nothing_to_score(bundle, drawn):
    with pytest.raises(UserError, match=r"No photo is left.*recorded accuracy is"):
        evaluate(bundle.folder, drawn / "images/train")


def test_a_plain_list_of_hashes_is_still_read(bundle, record, drawn):
    hashes = [entry.hash[:16] for entry in record.photos("train")]
    (bundle.folder / SEEN).write_text(json.dumps(hashes))
    result = evaluate(sealed(bundle).folder, drawn / "images/train")
    assert result.left_out == {"trained on, or a copy": len(hashes)}


def test_verify_keeps_the_recorded_accuracy_and_names_its_own(bundle, drawn, tmp_path):
    data = shutil.copytree(drawn / "images/train", tmp_path / "data")
    for path in drawn.glob("images/test/*/000.jpg"):
        shutil.copy(path, data / path.parent.name / "new.jpg")
    recorded = bundle.sidecar.accuracy[0]
    assert verify(bundle, list_photos(data)).sidecar.accuracy[0] == recorded
    bare = Bundle(bundle.folder, bundle.sidecar.model_copy(update={"accuracy": []}))
    measured = verify(bare, list_photos(data)).sidecar.accuracy
    assert {(each.split, each.count) for each in measured} == {("given", 4)}
