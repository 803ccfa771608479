import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from timm.models import DenseNet, register_model

from protolens.export.bundling import export_run
from protolens.runtime.engines.choice import open_engine
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.training.features.backbone import Backbone
from protolens.training.loop.fitting import Fitter
from protolens.training.recipes import load_recipe, to_toml
from protolens.training.runs import CURVES, WEIGHTS, Run
from tests.support import COMMAND, free_port, tiny_recipe, train_tiny


def test_the_summary_has_every_stage(run_of):
    tesnet, tree = (Run.open(run_of(kind)).record for kind in ("tesnet", "prototree"))
    assert [each.stage for each in tesnet.stages][:3] == ["trained", "projected", "last layer"]
    assert [each.stage for each in tree.stages][:6] == [
        "soft",
        "pruned",
        "grown",
        "projected",
        "max-path",
        "greedy",
    ]
    assert tree.stages[-1].prototypes == len(tree.prototypes)
    assert len({(each.source, each.cell) for each in tesnet.prototypes}) == len(tesnet.prototypes)
    assert list((run_of("tesnet") / CURVES).glob("events.*"))


def test_an_interrupted_run_resumes_to_the_same_weights_from_cached_features(
    run_of, kind, drawn, tmp_path, monkeypatch
):
    expected, epochs, end_epoch = run_of(kind) / WEIGHTS, [], Fitter._end_epoch

    def interrupting(fitter, title, epoch, means):
        if fitter.folder is None:
            return
        epochs.append((title, epoch))
        if epochs.count(("anchoring", 1)) == 1 and epochs[-1] == ("anchoring", 1):
            raise KeyboardInterrupt
        end_epoch(fitter, title, epoch, means)

    monkeypatch.setattr(Fitter, "_end_epoch", interrupting)
    monkeypatch.setattr(Backbone, "describe", None)
    monkeypatch.setattr(Backbone, "each_alone", None)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(drawn / "images", tmp_path / "run", tiny_recipe(kind))
    assert not list(tmp_path.iterdir())
    train_tiny(drawn / "images", tmp_path / "run", tiny_recipe(kind))
    assert epochs.count(("stage 1", 0)) == epochs.count(("anchoring", 0)) == 1
    assert (tmp_path / "run" / WEIGHTS).read_bytes() == expected.read_bytes()


def test_the_test_split_changes_nothing(run_of, drawn, tmp_path):
    shutil.copytree(drawn / "images/train", tmp_path / "images/train")
    train_tiny(tmp_path / "images", tmp_path / "run", tiny_recipe("tesnet"))
    assert (tmp_path / "run" / WEIGHTS).read_bytes() == (run_of("tesnet") / WEIGHTS).read_bytes()


def test_two_ranks_learn_what_one_does(kind, drawn, tmp_path):
    # Without anchoring no step depends on the choice of a patch, which rounding could change.
    recipe = tiny_recipe(kind, anchoring={"epochs": 0})
    (tmp_path / "recipe.toml").write_text(to_toml(recipe))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    loopback = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    train = [COMMAND, "train", drawn / "images", "--recipe", "recipe.toml", "--out", "two"]
    subprocess.run([*torchrun, *loopback, *train], cwd=tmp_path, check=True, timeout=300)
    untrained = tiny_recipe(kind, anchoring={"epochs": 0}, stages=[{"epochs": 0}])
    one, start = (
        train_tiny(drawn / "images", tmp_path / name, each)
        for name, each in (("one", recipe), ("start", untrained))
    )

    def first_layer(run):
        return next(run.network.head.addon.children()).weight.cpu()

    learned = first_layer(one) - first_layer(start)
    assert (
        first_layer(Run.open(tmp_path / "two")) - first_layer(one)
    ).norm() < 0.2 * learned.norm()


@register_model
def short_densenet(pretrained=False, **options):
    model = DenseNet(growth_rate=16, block_config=(2, 2, 2), num_classes=0)
    model.pretrained_cfg = {"architecture": "short", "mean": (0.5,) * 3, "std": (0.25,) * 3}
    return model


@pytest.mark.parametrize(
    ("backbone", "kind", "name"),
    [
        ("vgg11", "tesnet", "fast"),
        ("test_resnet", "prototree", "paper"),
        ("short_densenet", "prototree", "fast"),
        ("test_convnext", "tesnet", "paper"),
    ],
)
def test_every_family_trains_exports_and_answers(backbone, kind, name, drawn, photo, tmp_path):
    """The shared fixtures do the same for a ViT. These have only two classes."""
    for label in ("Ardel", "Bosk"):
        shutil.copytree(drawn / "images/train" / label, tmp_path / "images" / label)
    changes = {"backbone": backbone, "image_size": 64, "least_epoch": 64}
    if (kind, name) == ("prototree", "paper"):
        changes |= {"tree": {"height": 2}, "dimensions": 4, "least_epoch": 320}
    train_tiny(tmp_path / "images", tmp_path / "run", tiny_recipe(kind, name, **changes))
    run = Run.open(tmp_path / "run")
    bundle = export_run(run, run.photos(), tmp_path / "bundle", "family")
    assert "int8" in {each.precision for each in bundle.sidecar.accuracy}
    model, size = Model(bundle.folder, "openvino", "float32"), run.network.sight.size
    images = [run.photos().decode(entry, size).pixels[None] for entry in run.record.photos("val")]
    expected = run.network(torch.from_numpy(np.concatenate(images)))
    found = [model.engine.run(image) for image in images]
    assert [each["label"].item() for each in found] == expected["label"].tolist()
    similarities = np.concatenate([each["similarities"] for each in found])
    assert similarities == pytest.approx(expected["similarities"].numpy(), abs=2e-3)
    # Its int8 graph need not be good enough to serve, but it must be the same network.
    rounded = open_engine(bundle, ("openvino", "int8"), 1)
    pooled = torch.from_numpy(np.concatenate([rounded.run(image)["pooled"] for image in images]))
    assert (pooled - expected["pooled"]).norm() < 0.1 * expected["pooled"].norm()
    for match in model.predict(photo.read_bytes()).explanation.matches:
        assert (match.seen == (0, 0, 256, 256)) if name == "paper" else (match.seen == match.box)


def test_a_box_fixes_the_regions_and_rules_out_the_wide_look(drawn, tmp_path):
    regions = tiny_recipe("tesnet").regions.model_dump() | {"box": 0.25, "tolerance": 0}
    run = train_tiny(drawn / "images", tmp_path / "run", tiny_recipe("tesnet", regions=regions))
    assert (run.record.regions.side, run.record.held_out.widened) == (0.25, 0)
    assert all(each.seen[2] - each.seen[0] <= 0.25 * 256 + 2 for each in run.record.prototypes)


def test_a_small_set_is_cross_validated_and_its_bundle_records_that(run_of, bundle_of, kind):
    record, recorded = Run.open(run_of(kind)).record, Model(bundle_of(kind)).sidecar
    assert (record.held_out.folds, record.held_out.count) == (5, 4 * 16)
    first = recorded.accuracy[0]
    assert (first.split, first.accuracy) == ("cross-validation", record.held_out.accuracy)
    assert first.interval[0] < first.accuracy < first.interval[1]
    assert recorded.calibration == record.held_out.calibration


def test_a_recipe_file_with_a_retired_add_on_is_refused(tmp_path):
    text = to_toml(load_recipe("fast", "prototree")).replace('"linear"', '"vocabulary"')
    (tmp_path / "old.toml").write_text(text)
    with pytest.raises(UserError, match="no longer trained"):
        load_recipe(str(tmp_path / "old.toml"), None)


def test_a_wider_backbone_gets_wider_concepts_unless_a_recipe_says_otherwise():
    fast, paper = (load_recipe(name, "tesnet") for name in ("fast", "paper"))
    assert [fast.latent_width(2 * each) for each in (192, 384, 768, 2048)] == [256, 256, 512, 512]
    assert paper.latent_width(2048) == 64


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_a_recipe_can_be_saved_edited_and_passed_back(name, kind, tmp_path):
    recipe, file = load_recipe(name, kind), tmp_path / "recipe.toml"
    file.write_text(to_toml(recipe).replace("seed = 0", "seed = 7"))
    assert load_recipe(str(file), None) == recipe.model_copy(update={"seed": 7})
    file.write_text(to_toml(recipe).replace("seed =", "sead ="))
    with pytest.raises(UserError, match="sead"):
        load_recipe(str(file), None)
