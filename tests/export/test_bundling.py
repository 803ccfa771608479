import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from protolens.data.listing import list_photos
from protolens.export import bundling, precision
from protolens.export.precision import agreement, passes
from protolens.export.rounding import InputStatistics, round_layer
from protolens.export.verification import verify
from protolens.runtime import probes
from protolens.runtime.bundle import Bundle
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Agreement, Sidecar
from protolens.training.runs import Run


def test_a_graph_that_differs_from_torch_is_not_written(
    run_of, bundle_of, kind, tmp_path, monkeypatch
):
    run, graph = Run.open(run_of(kind)), bundle_of(kind) / "model.onnx"
    monkeypatch.setattr(bundling, "write_graph", lambda _, path: shutil.copy(graph, path))
    run.network.head.vectors[0] *= -1
    with pytest.raises(UserError, match="differ in their similarities"):
        bundling.export_run(run, run.photos(), tmp_path / "bundle", "altered")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("labels", "confident", "boxes", "usable"),
    [(0.98, 1, 0.9, True), (0.979, 1, 1, False), (1, 0.999, 1, False), (1, 1, 0.899, False)],
)
def test_what_a_lower_precision_must_keep(labels, confident, boxes, usable):
    kept = Agreement(count=1000, labels=labels, confident_labels=confident, boxes=boxes)
    assert passes(kept) == usable


def test_a_box_is_kept_only_at_the_same_cell_or_a_neighbour(bundle_of, photo):
    model = Model(bundle_of("tesnet"), "onnxruntime")
    reference = model.engine.run(decode(photo.read_bytes(), model.size).pixels[None])
    reference["cells"][:] = 19  # the end of the second row of ten

    def kept(cell):
        lower = reference | {"cells": np.full_like(reference["cells"], cell)}
        return agreement(model.sidecar, reference, lower).boxes

    assert [kept(cell) for cell in (19, 8, 29, 17, 20, 39)] == [1, 1, 1, 0, 0, 0]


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
