"""Tables of results, and comparing bundles."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import protolens
from protolens.cli.main import main
from protolens.data.listing import list_photos
from protolens.data.path_tables import read_paths
from protolens.runtime.bundle import Bundle, content_version
from protolens.runtime.tables import guarded, unguarded

FAST = ("--engine", "onnxruntime")


def command(capsys, *words):
    return main([*map(str, words), *FAST]), capsys.readouterr().out


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


@given(st.text("'=+-@\t 1a.", max_size=5))
def test_a_guarded_name_is_no_formula_and_reads_back(name):
    cell = guarded(name)
    assert unguarded(cell) == name
    if cell.lstrip().startswith(tuple("=+-@")):
        assert float(cell) < 0


def test_predict_gives_a_row_for_each_row_of_a_table(
    bundle_of, photo, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.jpg", "é, b.jpg"]
    for name in names:
        shutil.copy(photo, name)
    Path("in.csv").write_text(
        "Shipment 7\nFile name;lot\né, b.jpg;1\ngone.jpg;2\n=1+1;3\n", "utf-8"
    )
    status, text = command(capsys, "predict", bundle_of("tesnet"), "in.csv", "--csv")
    first, gone, last = rows_in(text)
    reply = protolens.load(bundle_of("tesnet"), engine="onnxruntime").predict(photo)
    assert (status, text[0], first["file"], last["file"]) == (1, "\ufeff", names[1], "'=1+1.jpg")
    assert (first["label"], float(first["probability"])) == (reply.label, reply.probability)
    assert first["alternative_3"] == reply.alternatives[2].label
    assert (first["review"], first["error"]) == (json.dumps(reply.review), "")
    assert (gone["label"], gone["review"], "cannot be read" in gone["error"]) == ("", "true", True)

    Path("results.csv").write_text(text, "utf-8")
    Path("bare.txt").write_text("é, b.jpg\n\ngone.jpg\n=1+1.jpg\n", "utf-8")
    expected = [Path(names[1]), Path("gone.jpg"), Path(names[0])]
    assert read_paths(Path("results.csv")) == read_paths(Path("bare.txt")) == expected
    with pytest.raises(protolens.UserError, match="a model's guesses"):
        list_photos(tmp_path)


def test_evaluate_s_rows_add_up_to_its_figures(bundle_of, drawn, tmp_path, capsys):
    words = "evaluate", bundle_of("tesnet"), drawn / "images", "--rows", tmp_path / "rows.csv"
    result = json.loads(command(capsys, *words, "--json")[1])
    rows = rows_in((tmp_path / "rows.csv").read_text())
    passed = [row["right"] == "true" for row in rows if row["review"] == "false"]
    assert all(Path(row["file"]).parent.name == row["truth"] for row in rows)
    assert sum(row["label"] == row["truth"] for row in rows) / len(rows) == result["accuracy"]
    assert result["review"]["reviewed"] == 1 - len(passed) / result["count"]
    assert result["review"]["error"] == (passed.count(False) / len(passed) if passed else None)
    assert command(capsys, *words)[0] == 1
    assert "errors in the rest" in command(capsys, *words, "--overwrite")[1]


def test_compare_stops_a_worse_bundle_and_only_that(bundle_of, drawn, tmp_path, capsys):
    good, data = bundle_of("tesnet"), drawn / "images"
    bundle = Bundle.open(shutil.copytree(good, tmp_path / "muddled"))
    labels = bundle.sidecar.labels
    sidecar = bundle.sidecar.model_copy(update={"labels": labels[1:] + labels[:1]})
    sidecar = sidecar.model_copy(update={"version": content_version(sidecar)})
    replace(bundle, sidecar=sidecar).write_sidecar()

    status, text = command(capsys, "compare", good, bundle.folder, data, "--json")
    result = json.loads(text)
    assert (status, result["verdict"], len(result["flipped"])) == (3, "worse", 16)
    change = result["new"]["accuracy"] - result["old"]["accuracy"]
    assert sum(each["fixed"] - each["broken"] for each in result["classes"]) == 16 * change
    worst = result["flipped"][0]
    assert (worst["change"], worst["old"]["label"]) == ("broken", worst["truth"])
    assert worst["new"]["explanation"]["evidence"]

    status, text = command(capsys, "compare", bundle.folder, good, data, "--must-improve")
    assert (status, "Verdict: better" in text) == (0, True)
    model = protolens.load(good, engine="onnxruntime")
    assert protolens.compare(model, model, data).passed
    assert not protolens.compare(model, model, data, must_improve=True).passed


def test_replies_follow_the_limits_that_export_fitted(run_of, drawn, tmp_path, capsys):
    flags = ["--max-error", "0.9", "--max-miss", "Ardel=0.5", "--max-miss", "Bosk=0.5"]
    assert main(["export", str(run_of("tesnet")), "--out", str(tmp_path / "b"), *flags]) == 0
    assert "at most 50% of other classes' photos pass as Bosk" in capsys.readouterr().out
    model = protolens.load(tmp_path / "b")
    rule = model.runtime.sidecar.calibration.promise.rules[model.info.precision]
    replies = [model.predict(each) for each in drawn.glob("images/test/*/*")]
    assert (set(rule.by_label), rule.below < 0.8) == ({"Ardel", "Bosk"}, True)
    assert any(not each.review and each.probability < 0.8 for each in replies)
    for each in replies:
        assert each.review == (not each.familiar or each.probability < rule.limit(each.label))
