"""Reproduce docs/accuracy.md. DATA holds `cub`, `beans` and `textures`.

    python -m benchmarks.accuracy DATA WORK_FOLDER [--only PART...]

Runs and bundles that are already in WORK_FOLDER are reused.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.accuracy import in_replies, in_torch
from benchmarks.accuracy.artifacts import Artifacts, evaluate
from protolens.cli.arguments import KINDS
from protolens.data.listing import find_images
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.model import Model
from protolens.schemas.reasoning import Kind
from protolens.schemas.recipe import Recipe
from protolens.training.recipes import load_recipe
from protolens.training.runs import Run

_ABLATED = ("compactness", "separation", "orthonormality", "subspace")
_ABLATION_CLASSES = 50


def default_run(shop: Artifacts, name: str, kind: Kind, seed: int = 0) -> Path:
    data = shop.drawn() / "images" if name == "drawn" else shop.data / name
    title = f"{name}-{kind}" + (f"-seed{seed}" if seed else "")
    return shop.run(title, data, load_recipe("fast", kind, seed=seed))


def beans(shop: Artifacts) -> None:
    for kind in KINDS:
        bundle = shop.bundle(default_run(shop, "beans", kind))
        accuracy = in_replies.accuracy_through_http(bundle, shop.data / "beans/test")
        print(f"beans, {kind}, through HTTP: {accuracy:.1%}")
    run = Run.open(default_run(shop, "beans", "tesnet"))
    print(f"beans, probe: {in_torch.probe_accuracy(run, run.record.photos('test')):.1%}")


def birds(shop: Artifacts, *options: str) -> None:
    for kind in KINDS:
        result = evaluate(shop.bundle(default_run(shop, "cub", kind)), shop.data / "cub", *options)
        print(
            f"CUB, {kind}, {result.engine} {result.precision}: {result.accuracy:.2%} of "
            f"{result.count}, calibration error {result.calibration_error:.3f}, AUROC "
            f"{result.error_auroc:.3f}, familiar {result.familiar:.1%}"
        )


def float32(shop: Artifacts) -> None:
    birds(shop, "--precision", "float32")


def strangers(shop: Artifacts) -> None:
    model = Model(shop.bundle(default_run(shop, "cub", "tesnet")))
    sets = {
        name: [path.read_bytes() for path in find_images(shop.data / name)]
        for name in ("beans/test", "textures")
    }
    sets |= {"blank frames": in_replies.frames(False), "noise": in_replies.frames(True)}
    for name, files in sets.items():
        print(f"unfamiliar, {len(files)} {name}: {in_replies.unfamiliar_share(model, files):.1%}")


def seeds(shop: Artifacts) -> None:
    for seed in range(3):
        for kind in KINDS:
            run = Run.open(default_run(shop, "cub", kind, seed))
            test = run.record.photos("test")
            print(f"CUB, {kind}, seed {seed}, in torch: {in_torch.accuracy(run, test):.1%}")
    print(f"CUB, probe: {in_torch.probe_accuracy(run, test):.1%}")


def textures(shop: Artifacts) -> None:
    """The set has no test split, so the figure is the cross-validated one."""
    for kind in KINDS:
        figures = Run.open(default_run(shop, "textures", kind)).record.held_out
        assert figures is not None
        print(f"textures, {kind}: {figures.accuracy:.1%}; probe {figures.probe_accuracy:.1%}")


def drawn(shop: Artifacts) -> None:
    for kind in KINDS:
        bundle = shop.bundle(default_run(shop, "drawn", kind), "--no-int8")
        accuracy = evaluate(bundle, shop.drawn() / "images").accuracy
        centred, overlapping = in_replies.evidence_on_creature(Model(bundle), shop.drawn())
        print(
            f"drawn, {kind}: {accuracy:.1%}; evidence centred on the creature {centred:.1%}, "
            f"overlapping it {overlapping:.1%}"
        )


def ablation(shop: Artifacts) -> None:
    subset = shop.folder / "cub-subset"
    for split in ("train", "test"):
        (subset / split).mkdir(parents=True, exist_ok=True)
        for folder in sorted((shop.data / "cub" / split).iterdir())[:_ABLATION_CLASSES]:
            if not (link := subset / split / folder.name).exists():
                link.symlink_to(folder.resolve())
    for count in range(len(_ABLATED) + 1):
        fields = load_recipe("fast", "tesnet").model_dump()
        fields["tesnet"] |= dict.fromkeys(_ABLATED[count:], 0)
        run = Run.open(shop.run(f"ablation-{count}", subset, Recipe.model_validate(fields)))
        bases = run.network.head.vectors.unflatten(0, (_ABLATION_CLASSES, -1))
        others = bases.shape[1] - 1
        overlap = (((bases @ bases.mT).sum(2) - 1) / others).mean()
        accuracy = in_torch.accuracy(run, run.record.photos("test"))
        losses = " + ".join(("identification", *_ABLATED[:count]))
        print(f"{losses}: {accuracy:.1%}; mean cosine of a class's concepts {overlap:.2f}")


def paper(shop: Artifacts) -> None:
    """The papers' recipes with a smaller backbone and a small part of their steps."""
    epochs = {"tesnet": (2, 7), "prototree": (10, 4)}
    for kind in KINDS:
        height = 3 if kind == "prototree" else None
        fields: dict[str, Any] = load_recipe("paper", kind, height).model_dump()
        for stage, count in zip(fields["stages"], epochs[kind], strict=True):
            # The rates fall at the same points of a shorter stage.
            falls = (round(each * count / stage["epochs"]) for each in stage["milestones"])
            stage |= {"epochs": count, "milestones": [max(each, 1) for each in falls]}
        fields |= {"backbone": "resnet18.tv_in1k", "views_per_epoch": 1, "batch_size": 16}
        run = shop.run(f"beans-paper-{kind}", shop.data / "beans", Recipe.model_validate(fields))
        result = evaluate(shop.bundle(run, "--no-int8"), shop.data / "beans")
        print(f"beans, {kind}, shortened paper recipe: {result.accuracy:.1%}")


def ensembles(shop: Artifacts) -> None:
    for kind, members in zip(KINDS, (3, 5), strict=True):
        recipe = load_recipe("fast", kind, members=members)
        bundle = shop.bundle(shop.run(f"cub-{kind}-{members}", shop.data / "cub", recipe))
        print(f"CUB, {members} of {kind}: {evaluate(bundle, shop.data / 'cub').accuracy:.2%}")


def larger_backbone(shop: Artifacts) -> None:
    recipe = load_recipe("fast", "tesnet", backbone="vit_base_patch14_reg4_dinov2.lvd142m")
    bundle = shop.bundle(shop.run("cub-tesnet-base", shop.data / "cub", recipe))
    result = evaluate(bundle, shop.data / "cub")
    print(f"CUB, tesnet on DINOv2-B, {result.precision}: {result.accuracy:.2%}")


PARTS = (
    birds,
    float32,
    strangers,
    seeds,
    beans,
    textures,
    drawn,
    ablation,
    paper,
    ensembles,
    larger_backbone,
)


def main() -> None:
    by_name = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    print(f"{cpu_name()}, {usable_cpus()} cores.")
    for name in args.only:
        by_name[name](Artifacts(args.data, args.work))


if __name__ == "__main__":
    main()
