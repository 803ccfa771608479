"""The built-in recipes, and recipes as TOML files."""

import math
import tomllib
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from protolens.schemas.errors import UserError, describe
from protolens.schemas.reasoning import Kind
from protolens.schemas.recipe import Recipe, Stage, TesNetSettings, TreeSettings

_FAST: dict[str, Any] = {
    "backbone": "vit_small_patch14_reg4_dinov2.lvd142m",
    "smoothing": True,
    "window": 3,
    "similarity": "cosine",
    "augmentation": "features",
    "batch_size": 96,
    "least_epoch": 2000,
    "source_share": 0.1,
    "distinct_sources": True,
}
_PAPER: dict[str, Any] = {
    "backbone": "resnet50.a1_in1k",
    "window": 1,
    "anchoring": Stage(epochs=0),
    "source_share": 1,
    "distinct_sources": False,
}
_TESNET_LOSSES = {
    "compactness": 0.8,
    "separation": 0.08,
    "orthonormality": 1e-4,
    "subspace": 1e-7,
    "sparsity": 1e-4,
}


def _fast_tesnet() -> Recipe:
    return Recipe(
        kind="tesnet",
        **_FAST,
        addon="residual",
        feature_noise=0.6,
        invariance=10,
        teacher_weight=0.5,
        source_sharpness=3,
        stages=[Stage(epochs=2, addon_rate=2e-3, prototype_rate=6e-3, weight_decay=0.01)],
        anchoring=Stage(epochs=8, addon_rate=2e-3, weight_decay=0.01),
        tesnet=TesNetSettings(
            concepts_per_class=10,
            own_weight=2,
            other_weight=0,
            locality=1,
            **_TESNET_LOSSES,
            last_layer=Stage(epochs=2, decision_rate=1e-3),
        ),
    )


def _fast_tree() -> Recipe:
    rates: dict[str, Any] = {"addon_rate": 1e-3, "decision_rate": 3e-3, "weight_decay": 0.05}
    return Recipe(
        kind="prototree",
        **_FAST,
        addon="vocabulary",
        dimensions=256,
        feature_noise=0.7,
        feature_mixing=0.5,
        teacher_weight=0.9,
        teacher_sharpness=50,
        stages=[Stage(epochs=5, prototype_rate=5e-3, **rates)],
        anchoring=Stage(epochs=25, **rates),
        tree=TreeSettings(
            clusters_per_class=2, spare_leaves=0.1, steepness=(12, 40), pull=0.1, self_teaching=0.7
        ),
    )


def _paper_tesnet() -> Recipe:
    head = {"addon_rate": 3e-3, "prototype_rate": 3e-3, "weight_decay": 1e-3}
    return Recipe(
        kind="tesnet",
        **_PAPER,
        addon="two-layer-sigmoid",
        dimensions=64,
        similarity="projection",
        augmentation="tesnet",
        batch_size=80,
        views_per_epoch=40,
        stages=[
            Stage(epochs=5, milestones=[], **head),
            Stage(epochs=6, backbone_rate=1e-4, milestones=[4], decay=0.1, **head),
        ],
        tesnet=TesNetSettings(
            concepts_per_class=10,
            own_weight=1,
            other_weight=-0.5,
            **_TESNET_LOSSES,
            last_layer=Stage(epochs=20, decision_rate=1e-4, milestones=[]),
        ),
    )


def _paper_tree() -> Recipe:
    head = {"last_block_rate": 1e-3, "addon_rate": 1e-3, "prototype_rate": 1e-3}
    return Recipe(
        kind="prototree",
        **_PAPER,
        addon="sigmoid",
        dimensions=256,
        similarity="distance",
        augmentation="prototree",
        batch_size=64,
        views_per_epoch=5,
        stages=[
            Stage(epochs=30, milestones=[], **head),
            Stage(epochs=70, backbone_rate=1e-5, milestones=[30, 40, 50, 60], decay=0.5, **head),
        ],
        tree=TreeSettings(height=9),
    )


_BUILT_IN = {
    ("fast", "tesnet"): _fast_tesnet,
    ("fast", "prototree"): _fast_tree,
    ("paper", "tesnet"): _paper_tesnet,
    ("paper", "prototree"): _paper_tree,
}


def load_recipe(
    name: str, kind: Kind | None, height: int | None = None, **changes: object
) -> Recipe:
    """`name` is fast, paper or a TOML file. Changes that are None are ignored."""
    if name in ("fast", "paper"):
        if kind is None:
            raise UserError("Choose a kind: --model tesnet or --model prototree.")
        fields = _BUILT_IN[name, kind]().model_dump()
    else:
        try:
            fields = tomllib.loads(Path(name).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UserError(f"--recipe is fast, paper or a TOML file. {name}: {error}") from error
        if kind not in (None, fields.get("kind")):
            raise UserError(f"{name} is a recipe for {fields.get('kind')}, not for {kind}.")
    fields |= {key: value for key, value in changes.items() if value is not None}
    if height is not None:
        if not (fields.get("tree") or {}).get("height"):
            raise UserError("--height is for --model prototree --recipe paper.")
        fields["tree"]["height"] = height
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"The recipe is not valid. {describe(error.errors())}") from error


def check_fits(recipe: Recipe, classes: int) -> None:
    if recipe.tree and recipe.tree.height and 2**recipe.tree.height < classes:
        raise UserError(
            f"A tree of height {recipe.tree.height} has too few leaves for {classes} classes. "
            f"Use --height {math.ceil(math.log2(classes)) + 1}."
        )


def to_toml(recipe: Recipe) -> str:
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))
