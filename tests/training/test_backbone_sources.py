import json
import shutil

import pytest
import safetensors.torch
import timm
import torch

from protolens.schemas.architecture import Architecture
from protolens.schemas.errors import UserError
from protolens.training.features.backbone import Backbone
from tests.support import tiny_recipe


def backbone(name, stored=None, download=False):
    return Backbone(tiny_recipe("tesnet", backbone=name, pretrained=True), 160, download, stored)


@pytest.mark.parametrize("source", ["local-dir", "hf-hub"])
def test_own_weights_load_and_are_rebuilt_without_their_source(tmp_path, monkeypatch, source):
    repository = tmp_path / "models--owner--mine"
    folder = repository / "snapshots" / ("0" * 40)
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(folder.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    arguments = {"depth": 2, "num_heads": 4}
    theirs = timm.create_model("test_vit", **arguments)
    safetensors.torch.save_file(theirs.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_vit", "pretrained_cfg": theirs.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config | {"model_args": arguments}))

    name = f"local-dir:{folder}" if source == "local-dir" else "hf-hub:owner/mine"
    first = backbone(name, download=True)
    assert torch.equal(first.model.blocks[1].attn.qkv.weight, theirs.blocks[1].attn.qkv.weight)
    stored = first.architecture.model_dump_json()
    assert str(tmp_path) not in stored
    shutil.rmtree(repository)
    second = backbone(name, Architecture.model_validate_json(stored))
    second.load_state_dict(first.state_dict())
    pixels = torch.rand(1, first.size, first.size, 3) * 255
    assert torch.equal(second(pixels)[0], first(pixels)[0])
    assert second.fingerprint() == first.fingerprint()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("resnet18.a1_in1", "no weights named .* resnet18.a1_in1k"),
        ("crossvit_tiny_240", "no single map"),
        ("owner/mine", "hf-hub:owner/mine"),
        ("local-dir:nowhere", "loaded. The cause: Config file not found"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused_with_its_cause(name, cause):
    with pytest.raises(UserError, match=cause):
        backbone(name)
