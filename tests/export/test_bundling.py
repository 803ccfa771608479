import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from protolens.data.listing import list_photos
from protolens.export import bundling, graph, parity, precision
from protolens.export.precision import agreement, passes
from protolens.export.rounding import InputStatistics, round_layer
from protolens.export.verification import verify
from protolens.runtime import probes
from protolens.runtime.bundle import Bundle
from protolens.runtime.explain import matches
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Agreement, Sidecar
from protolens.training.runs import Run


def test_a_graph_that_differs_from_torch_is_refused(run_of, bundle_of, kind, photo):
    run, model = Run.open(run_of(kind)), Model(bundle_of(kind), "onnxruntime")
    pixels = [decode(photo.read_bytes(), model.size).pixels]
    parity.check_against_torch(run, [model.engine], pixels)
    run.network.head.vectors[0] *= -1
    with pytest.raises(UserError, match="differ in their similarities"):
        parity.check_against_torch(run, [model.engine], pixels)
    run.network.chooser.interest[-1].weight *= -1
    with pytest.raises(UserError, match="differ in their regions"):
        parity.check_against_torch(run, [model.engine], pixels)


def test_a_prototype_that_is_not_its_patch_is_not_written(run_of, tmp_path):
    run = Run.open(run_of("tesnet"))
    run.network.head.vectors[0] = run.network.head.vectors[-1]
    with pytest.raises(UserError, match="not that patch"):
        bundling.export_run(run, run.photos(), tmp_path / "bundle", "altered")
    assert not list(tmp_path.iterdir())


def test_a_model_that_breaks_the_cut_out_rule_is_not_written(run_of, tmp_path, monkeypatch):
    """It claims to have seen the photo's corner, whatever it saw."""
    run = Run.open(run_of("tesnet"))
    monkeypatch.setattr(matches, "seen_box", lambda *_: (0, 0, 90, 90))
    with pytest.raises(UserError, match="cut out and sent alone"):
        bundling.export_run(run, run.photos(), tmp_path / "bundle", "leaky", int8=False)
    assert not list(tmp_path.iterdir())


def test_weights_too_large_for_one_file_go_beside_it(
    run_of, bundle_of, photo, tmp_path, monkeypatch
):
    run = Run.open(run_of("tesnet"))
    monkeypatch.setattr(graph, "LARGEST_FILE", 1000)
    bundle = bundling.export_run(run, run.photos(), tmp_path / "bundle", "tesnet", most_images=8)
    assert "model.onnx.data" in bundle.sidecar.files
    for engine in ("onnxruntime", "openvino"):
        models = (Model(each, engine, "float32") for each in (bundle.folder, bundle_of("tesnet")))
        found, expected = (model.predict(photo.read_bytes()).explanation for model in models)
        assert found == expected


@pytest.mark.parametrize(
    ("labels", "confident", "boxes", "usable"),
    [(0.98, 1, 0.9, True), (0.979, 1, 1, False), (1, 0.999, 1, False), (1, 1, 0.899, False)],
)
def test_what_a_lower_precision_must_keep(labels, confident, boxes, usable):
    kept = Agreement(count=1000, labels=labels, confident_labels=confident, boxes=boxes)
    assert passes(kept) == usable


def test_a_lower_precision_must_keep_the_cut_out_rule():
    kept = Agreement(count=1000, labels=1, confident_labels=1, boxes=1, cut_outs=0.94)
    assert not passes(kept)


def test_a_box_is_kept_only_in_a_region_that_matches_as_well(bundle_of, photo):
    model = Model(bundle_of("tesnet"), "onnxruntime")
    reference = model.engine.run(decode(photo.read_bytes(), model.size).pixels[None], ["maps"])
    reference["similarities"][:], reference["maps"][:] = 0.8, (0.8, 0.79, 0.7)

    def kept(region):
        lower = reference | {"cells": np.full_like(reference["cells"], region)}
        return agreement(model.sidecar, reference, lower).boxes

    assert [kept(region) for region in range(3)] == [1, 1, 0]


def test_verify_measures_again_without_the_test_split(bundle_of, drawn, tmp_path):
    before = Bundle.open(shutil.copytree(bundle_of("tesnet"), tmp_path / "bundle"))
    verify(before, list_photos(drawn / "images"))
    after = Bundle.open(before.folder).sidecar
    assert after.version == before.sidecar.version
    assert {each.agreement.count for each in after.accuracy if each.agreement} == {4 * 16}
    assert after.accuracy[0] == before.sidecar.accuracy[0]


def test_a_precision_that_fails_the_probes_is_not_usable(bundle_of, drawn, tmp_path, monkeypatch):
    bundle = Bundle.open(shutil.copytree(bundle_of("tesnet"), tmp_path / "bundle"))
    monkeypatch.setattr(precision, "passes", lambda _: True)

    def usable():
        measured = verify(bundle, list_photos(drawn / "images")).sidecar.accuracy
        return {each.precision for each in measured if each.passed}

    assert "int8" in usable()
    monkeypatch.setitem(probes._TOLERANCE, "int8", 0)
    assert "int8" not in usable()


def test_rounding_in_turn_beats_rounding_to_the_nearest():
    torch.manual_seed(0)
    inputs = (
        torch.randn(4000, 16) @ torch.randn(16, 96) + 0.3 * torch.randn(4000, 96)
    ) * torch.rand(96)
    weights, statistics = torch.randn(96, 40), InputStatistics(96)
    statistics.add(inputs)
    layer = round_layer(weights, statistics)
    codes = (inputs / layer.steps).round()
    assert 0 <= codes.min() + layer.zero < codes.max() + layer.zero <= 255
    exact = weights * layer.steps[:, None] / layer.weight_steps
    assert (codes @ (layer.weights - exact)).norm() < 0.6 * (codes @ (exact.round() - exact)).norm()
    found = codes @ (layer.weights * layer.weight_steps)
    assert (found - inputs @ weights).norm() < 0.02 * (inputs @ weights).norm()


def test_the_published_schema_is_the_sidecar_s():
    published = Path(__file__).parents[2] / "docs/model.schema.json"
    assert json.loads(published.read_text()) == Sidecar.model_json_schema()
