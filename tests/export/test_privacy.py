"""What of the training photos a bundle holds, with and without `--no-pictures`."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from protolens.cli.main import main
from protolens.runtime.images import open_upright
from protolens.training.runs import Run
from tests.support import tiny_recipe, train_tiny

SECRET = "MrsMiggins"
NAME = "crête <b>rouge</b>"


@pytest.fixture(scope="module")
def private(drawn, tmp_path_factory):
    """Holds `photos`, with the secret in each path and kind of metadata, and a named `run`."""
    folder = tmp_path_factory.mktemp(SECRET)
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = SECRET
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = SECRET
    for source in (drawn / "images").glob("*/*/*.jpg"):
        path = (
            folder / "photos" / source.relative_to(drawn / "images").with_stem(SECRET + source.stem)
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(source).save(path, exif=exif, comment=SECRET, xmp=SECRET.encode(), quality=90)
    trained = train_tiny(folder / "photos", folder / "unnamed", tiny_recipe("tesnet"))
    names = [f"--name={each.id}={NAME}" for each in trained.record.prototypes]
    assert main(["revise", str(folder / "unnamed"), "--out", str(folder / "run"), *names]) == 0
    return folder


def export(private, out, *flags):
    assert main(["export", str(private / "run"), "--out", str(out), "--no-int8", *flags]) == 0
    files = [path for path in out.rglob("*") if path.is_file()]
    for path in files:
        assert SECRET.encode() not in path.read_bytes() + path.name.encode()
    return files


def test_a_bundle_holds_small_patches_and_nothing_else_of_a_photo(private, tmp_path, capsys):
    files = export(private, tmp_path / "bundle")
    assert "--no-pictures leaves them out" in capsys.readouterr().err
    run = Run.open(private / "run")
    entries = {entry.hash: entry for entry in run.record.manifest}
    patches = {path.name: path for path in files if path.suffix == ".jpg"}
    assert patches.keys() == {f"{each.id}.jpg" for each in run.record.prototypes}
    for each in run.record.prototypes:
        patch = Image.open(patches[f"{each.id}.jpg"])
        photo = open_upright(run.photos().read(entries[each.source]), 1024)
        assert [marker for marker, _ in patch.applist] == ["APP0"]
        assert patch.width * patch.height <= photo.width * photo.height / 2
        assert np.abs(np.subtract(patch, photo.crop(each.box), dtype=float)).mean() < 8

    with np.load(tmp_path / "bundle/probes.npz") as probes:
        [drawings] = [each for each in probes.values() if each.dtype == np.uint8]
    for entry in entries.values():
        pixels = run.photos().decode(entry, drawings.shape[1]).pixels
        assert np.abs(np.subtract(drawings, pixels, dtype=float)).mean((1, 2, 3)).min() > 5


def test_everything_works_without_pictures(private, photo, tmp_path, capsys):
    bundle = tmp_path / "bundle"
    files = export(private, bundle, "--no-pictures")
    assert {path.suffix for path in files} == {".json", ".onnx", ".npz"}
    capsys.readouterr()

    assert main(["predict", str(bundle), str(photo), "--render", str(tmp_path / "out")]) == 0
    reply = json.loads(capsys.readouterr().out)
    prototypes = [each["prototype"] for each in reply["explanation"]["evidence"]]
    assert {(each["patch"], each["name"]) for each in prototypes} == {(None, NAME)}
    assert NAME in reply["summary"]
    assert Image.open(reply["render"]).format == "PNG"
    assert main(["evaluate", str(bundle), str(private / "photos")]) == 0
