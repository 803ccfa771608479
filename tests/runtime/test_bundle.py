import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from protolens.runtime.bundle import GRAPH, PROBES, SIDECAR, Bundle, patch_file
from protolens.runtime.engines.choice import choose_engine
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError


@pytest.fixture
def copy(bundle_of, tmp_path):
    return shutil.copytree(bundle_of("tesnet"), tmp_path / "copy")


def edit_sidecar(folder, **changes):
    fields = json.loads((folder / SIDECAR).read_text())
    (folder / SIDECAR).write_text(json.dumps(fields | changes))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda folder: (folder / GRAPH).write_bytes(b"other"), "hash has changed"),
        (lambda folder: (folder / PROBES).unlink(), "probes.npz is missing"),
        (lambda folder: (folder / SIDECAR).write_text("{"), "damaged"),
        (lambda folder: (folder / SIDECAR).write_text("[" * 10**6), "nested too deeply"),
        (lambda folder: edit_sidecar(folder, labels=list("abcd")), "altered"),
        (lambda folder: edit_sidecar(folder, format_version=3), "Upgrade Protolens"),
        (lambda folder: edit_sidecar(folder, files={"../other": "0"}), "damaged"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_bad_bundle_is_refused_with_the_reason(copy, damage, reason):
    damage(copy)
    with pytest.raises(UserError, match=reason):
        Bundle.open(copy)


def test_a_run_is_not_a_bundle(run_of):
    with pytest.raises(UserError, match="protolens export"):
        Bundle.open(run_of("tesnet"))


def test_any_onnx_runtime_can_classify_with_the_graph_alone(bundle_of, kind, drawn):
    graph, model = bundle_of(kind) / GRAPH, Model(bundle_of(kind), "onnxruntime")
    onnx.checker.check_model(graph)
    assert {node.domain for node in onnx.load(graph).graph.node} == {""}
    files = [path.read_bytes() for path in sorted(drawn.glob("images/test/*/000.jpg"))]
    batch = np.stack([decode(data, model.size).pixels for data in files])
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    [labels] = session.run(["label"], {"image": batch})
    assert [model.info.labels[index] for index in labels] == [model.predict(d).label for d in files]


def test_an_open_bundle_never_reads_what_replaced_it(copy, bundle_of):
    bundle = Bundle.open(copy)
    prototype = bundle.sidecar.prototypes[0].id
    assert bundle.picture(prototype) == (copy / patch_file(prototype)).read_bytes()
    (copy / patch_file(prototype)).write_bytes(b"other")
    with pytest.raises(UserError, match="has changed since"):
        bundle.picture(prototype)
    shutil.copytree(bundle_of("prototree"), copy, dirs_exist_ok=True)
    with pytest.raises(UserError, match="has changed since"):
        choose_engine(bundle, 1, "onnxruntime", None)
