import shutil
import subprocess
import sys

import pytest
import torch

from protolens.export.bundling import export_run
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.training.features.backbone import Backbone
from protolens.training.loop.fitting import Fitter
from protolens.training.recipes import load_recipe, to_toml
from protolens.training.runs import CURVES, WEIGHTS, Run
from tests.support import COMMAND, free_port, tiny_recipe, train_tiny


def test_the_summary_has_every_stage(run_of):
    tesnet, tree = (Run.open(run_of(kind)).record for kind in ("tesnet", "prototree"))
    assert [each.stage for each in tesnet.stages] == ["trained", "projected", "last layer"]
    assert [each.stage for each in tree.stages] == [
        "soft",
        "pruned",
        "projected",
        "max-path",
        "greedy",
    ]
    assert tree.stages[0].prototypes > tree.stages[1].prototypes == len(tree.prototypes)
    assert len({(each.source, each.cell) for each in tesnet.prototypes}) == len(tesnet.prototypes)
    assert list((run_of("tesnet") / CURVES).glob("events.*"))


def test_an_interrupted_run_resumes_to_the_same_weights_from_cached_features(
    run_of, kind, drawn, tmp_path, monkeypatch
):
    expected, epochs, end_epoch = run_of(kind) / WEIGHTS, [], Fitter._end_epoch

    def interrupting(fitter, title, epoch, means):
        epochs.append((title, epoch))
        if epochs.count(("anchoring", 1)) == 1 and epochs[-1] == ("anchoring", 1):
            raise KeyboardInterrupt
        end_epoch(fitter, title, epoch, means)

    monkeypatch.setattr(Fitter, "_end_epoch", interrupting)
    monkeypatch.setattr(Backbone, "describe", None)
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


@pytest.mark.parametrize(
    ("backbone", "kind", "name"),
    [
        ("vgg11", "tesnet", "fast"),
        ("test_resnet", "prototree", "paper"),
        ("densenet121", "prototree", "fast"),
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
    model = Model(bundle.folder, "openvino", "float32")
    pixels = torch.tensor(run.photos().decode(run.record.photos("val")[0], 64).pixels[None])
    expected = run.network(pixels)["similarities"].numpy()
    assert model.engine.run(pixels.numpy())["similarities"] == pytest.approx(expected, abs=2e-3)
    assert Model(bundle.folder).predict(photo.read_bytes()).label in ("Ardel", "Bosk")


def test_a_wider_backbone_gets_wider_concepts_unless_a_recipe_says_otherwise():
    fast, paper = (load_recipe(name, "tesnet") for name in ("fast", "paper"))
    assert [fast.latent_width(each) for each in (192, 384, 768, 2048)] == [256, 256, 512, 512]
    assert paper.latent_width(2048) == 64


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_a_recipe_can_be_saved_edited_and_passed_back(name, kind, tmp_path):
    recipe, file = load_recipe(name, kind), tmp_path / "recipe.toml"
    file.write_text(to_toml(recipe).replace("seed = 0", "seed = 7"))
    assert load_recipe(str(file), None) == recipe.model_copy(update={"seed": 7})
    file.write_text(to_toml(recipe).replace("seed =", "sead ="))
    with pytest.raises(UserError, match="sead"):
        load_recipe(str(file), None)
