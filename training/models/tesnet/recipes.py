"""TesNet's built-in recipes."""

from typing import Any

from protolens.schemas.recipe import Recipe, RegionSettings, Stage, TesNetSettings
from protolens.training.models.stages import FAST, PAPER

_LOSSES: dict[str, Any] = {
    "compactness": 0.8,
    "separation": 0.08,
    "orthonormality": 1e-4,
    "subspace": 1e-7,
    "sparsity": 1e-4,
}
# Real patches of one class are alike, and to force them apart lowers every similarity.
_GENTLER: dict[str, Any] = {"compactness": 0.4, "orthonormality": 2e-5}
_PAPER_RATES: dict[str, Any] = {"addon_rate": 3e-3, "prototype_rate": 3e-3, "weight_decay": 1e-3}

RECIPES = {
    "fast": Recipe(
        kind="tesnet",
        **FAST,
        regions=RegionSettings(tolerance=0.015),
        stages=[Stage(epochs=2, addon_rate=1e-3, prototype_rate=3e-3, weight_decay=0.01)],
        anchoring=Stage(epochs=12, addon_rate=2e-3, weight_decay=0.01),
        tesnet=TesNetSettings(
            concepts_per_class=10,
            own_weight=2,
            other_weight=0,
            **_LOSSES | _GENTLER,
            last_layer=Stage(epochs=2, decision_rate=1e-3),
        ),
    ),
    "paper": Recipe(
        kind="tesnet",
        **PAPER,
        addon="two-layer-sigmoid",
        dimensions=64,
        similarity="projection",
        augmentation="tesnet",
        optimiser="adam",
        percentile_boxes=True,
        batch_size=80,
        views_per_epoch=40,
        stages=[
            Stage(epochs=5, milestones=[], **_PAPER_RATES),
            Stage(epochs=6, backbone_rate=1e-4, milestones=[4], decay=0.1, **_PAPER_RATES),
        ],
        tesnet=TesNetSettings(
            concepts_per_class=10,
            own_weight=1,
            other_weight=-0.5,
            sampled_subspace=False,
            **_LOSSES,
            last_layer=Stage(epochs=20, decision_rate=1e-4, milestones=[]),
        ),
    ),
}
