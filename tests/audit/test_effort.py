"""What keeps the audit quick: the plan, and the engine."""

import numpy as np
import torch
from torch import nn

from protolens.audit import engine
from protolens.audit import subject as subjects
from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.metrics.plan import PLANS, choose_plan
from protolens.cli.main import main
from tests.audit.planted import opened

# One pass of DINOv2-S with every look, at 168 px.
DEFAULT_OPERATIONS = 21.4e9


def test_a_costly_model_gets_a_smaller_plan_unless_the_user_chooses(run_of):
    subject = opened(run_of("tesnet"))
    assert choose_plan(subject, METHOD_NAMES) == PLANS[0]
    subject.operations = DEFAULT_OPERATIONS
    assert choose_plan(subject, METHOD_NAMES) == PLANS[-1]
    assert choose_plan(subject, ["lrp"]).photos == PLANS[0].photos
    chosen = choose_plan(subject, METHOD_NAMES, photos=50, effort=1.0, rechecks=None)
    assert (chosen.photos, chosen.effort, chosen.rechecks) == (50, 1, PLANS[-1].rechecks)


def test_the_engine_gives_torchs_map(run_of, photo, tmp_path, monkeypatch):
    served, compile_module = [], engine._compile_module

    def watched(*arguments):
        run = compile_module(*arguments)
        return lambda views: served.append(len(views)) or run(views)

    def occlusion(out):
        command = "audit", "attribute", run_of("tesnet"), photo, "--method", "occlusion"
        assert main([*map(str, command), "--effort=0.1", "--device=cpu", f"--out={out}"]) == 0
        return np.load(out / "occlusion.npy")

    monkeypatch.setattr(engine, "_compile_module", watched)
    expected = occlusion(tmp_path / "torch")
    assert not served
    monkeypatch.setattr(subjects, "_WORTH_AN_ENGINE", 0)
    assert np.abs(occlusion(tmp_path / "engine") - expected).max() < 1e-3 * expected.max()
    assert sum(served) > 10


def test_an_engine_that_disagrees_with_torch_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(engine, "_compile_module", lambda *_: lambda inputs: 1.01 * inputs)
    assert engine.compiled(nn.Identity(), torch.ones(1, 3), half=False) is None
    assert "differ" in caplog.text
