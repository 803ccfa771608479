import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from protolens.audit.method_names import METHOD_NAMES
from protolens.cli.main import main
from protolens.schemas.audit import Attributions, ConceptTests, Dissection, Dream, Scorecard
from tests.audit.planted import draw


def audit(*arguments):
    return main(["audit", *map(str, arguments)])


def test_a_map_has_the_upright_images_size_and_place(planted_run, subject, tmp_path, capsys):
    upright = Image.fromarray(draw("red", 2000, (40, 8))[0]).resize((300, 120))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    command = "attribute", planted_run("tesnet"), tmp_path / "a.jpg", "--out", tmp_path / "new/maps"
    assert audit(*command, "--method", "prototype") == 0
    values = np.load(tmp_path / "new/maps/prototype.npy")
    assert values.shape == Image.open(tmp_path / "new/maps/prototype.png").size[::-1] == (120, 300)
    assert values[15:45, 187:263].sum() > 0.9 * values.sum()
    record = Attributions.model_validate_json((tmp_path / "new/maps/prototype.json").read_text())
    assert (record.predicted, values.sum()) == ("red", pytest.approx(record.score, rel=1e-3))

    assert audit(*command, "--method", "cam", "--label", "green") == 0
    assert audit(*command, "--method", "cam") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert audit(*command, "--method", "cam", "--prototype", 3, "--overwrite") == 0


def test_all_methods_on_a_transformer_tree_give_a_sheet_and_the_refusals(run_of, photo, tmp_path):
    options = "--method", "all", "--effort", 0.01, "--out", tmp_path
    assert audit("attribute", run_of("prototree"), photo, *options) == 0
    record = Attributions.model_validate_json((tmp_path / "all.json").read_text())
    written = {file.stem for file in tmp_path.glob("*.npy")}
    assert list(record.refused) == ["deconvnet", "guided-backprop"]
    assert written == {each.method for each in record.maps} == {*METHOD_NAMES} - {*record.refused}
    assert Image.open(tmp_path / "all.png").width > 1000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--label", "rde"), "closest are 'red'"),
        (("--prototype", 99), "no prototype 99"),
        (("--effort", 0), "--effort"),
        (("--device", "tpu"), "must be cpu"),
        (("--effort", "nan"), "--effort"),
        (("--method", "anchors", "--label", "blue"), "Use shap"),
    ],
)
def test_a_bad_request_names_its_cause(planted_run, planted, tmp_path, capsys, options, cause):
    command = (
        "attribute",
        planted_run("tesnet"),
        planted / "images/test/red/0.png",
        "--method",
        "cam",
    )
    assert audit(*command, "--out", tmp_path / "out", *options) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_score_writes_a_ranking_and_a_page_in_which_names_stay_text(
    planted_run, planted, kind, tmp_path
):
    data = shutil.copytree(planted / "images/test", tmp_path / "test")
    (data / "red/<script>.png").write_bytes(b"broken")
    rows = [f"{file.relative_to(data)},centre,32,32" for file in data.glob("*/*.png")]
    (tmp_path / "parts.csv").write_text("\n".join(["image,part,x,y", *rows]))
    options = "--photos", 3, "--rechecks", 2, "--effort", 0.1, "--method", "saliency"
    options += "--precision", "bfloat16", "--device", "cpu"
    out, parts = tmp_path / "out", ("--keypoints", tmp_path / "parts.csv")
    assert audit("score", planted_run(kind), data, *options, *parts, "--out", out) == 0
    card = Scorecard.model_validate_json((out / "score.json").read_text())
    assert {each.method for each in card.methods} == {"saliency", "prototype", "random"}
    means = [each.faithfulness.mean for each in card.methods]
    assert means == sorted(means, reverse=True)
    assert card.prototypes.purity is not None
    page = (out / "score.html").read_text()
    assert page.count("data:image/jpeg") == 3 * 4
    assert "&lt;script&gt;.png" in page
    assert "<script" not in page


def test_the_concept_commands_write_their_records(run_of, drawn, tmp_path):
    run, images = run_of("tesnet"), drawn / "images"
    assert audit("tcav", run, images / "train/Ardel", "--photos", 4, "--out", tmp_path / "t") == 0
    tests = ConceptTests.model_validate_json((tmp_path / "t/tcav.json").read_text()).tests
    assert [(each.concept, each.photos) for each in tests] == [("Ardel", 4)] * 4
    assert audit("dissect", run, images, "--masks", drawn / "masks", "--out", tmp_path / "d") == 0
    assert Dissection.model_validate_json((tmp_path / "d/dissection.json").read_text()).photos == 16
    assert audit("dream", run, "--unit", 5, "--effort", 0.1, "--out", tmp_path / "u") == 0
    record = Dream.model_validate_json((tmp_path / "u/dream.json").read_text())
    assert record.score > record.start_score
    assert Image.open(tmp_path / "u/dream.png").size == (64, 64)
