"""Runs and bundles as each format version stored them. The archives are never made again.

They hold both kinds, trained on drawn photos with a backbone of random weights, and what each
answered to the photo beside them.
"""

import json
import tarfile
from pathlib import Path

import pytest
import torch

from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.reply import Options
from protolens.training.runs import Run


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("version-*.tar.xz")))
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


def flattened(value, place=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, each in items for k, v in flattened(each, f"{place}/{key}").items()}
    return {place: value}


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_a_stored_bundle_answers_the_same(stored, kind, engine):
    expected = flattened(json.loads((stored / f"{kind}.json").read_text()))
    model = Model(stored / "bundles" / kind, engine, "float32")
    reply = model.predict((stored / "photo.png").read_bytes(), Options(sentence=True))
    found = flattened(reply.model_dump(mode="json"))
    assert {place: found[place] for place in expected} == pytest.approx(expected, abs=2e-3)


def test_a_stored_run_opens_whole_and_agrees_with_its_bundle(stored, kind):
    run, model = Run.open(stored / "runs" / kind), Model(stored / "bundles" / kind, "onnxruntime")
    photo = decode((stored / "photo.png").read_bytes(), model.size)
    outputs, expected = run.network(torch.tensor(photo.pixels[None])), model.infer(photo)
    assert outputs["similarities"][0].tolist() == pytest.approx(expected["similarities"], abs=1e-3)
    assert outputs["label"].item() == expected["label"]
    assert run.record.reasoning_fields() == model.sidecar.reasoning_fields()
    assert run.narrator is not None
