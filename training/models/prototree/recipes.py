"""ProtoTree's built-in recipes."""

from typing import Any

from protolens.schemas.recipe import Growth, Recipe, RegionSettings, Stage, TreeSettings
from protolens.training.models.stages import FAST, PAPER

_STEADY: dict[str, Any] = {"decision_rate": 3e-3, "weight_decay": 0.01}
# Prototypes that stay near their classes' means lose less when they become real patches.
_FREE_RATES: dict[str, Any] = {"addon_rate": 3e-3, "prototype_rate": 1e-3, **_STEADY}
_PAPER_RATES: dict[str, Any] = {"last_block_rate": 1e-3, "addon_rate": 1e-3, "prototype_rate": 1e-3}

RECIPES = {
    "fast": Recipe(
        kind="prototree",
        **FAST,
        regions=RegionSettings(tolerance=0.04, haste=0.015, wide_share=0.5),
        dimensions=160,
        stages=[Stage(epochs=4, **_FREE_RATES)],
        anchoring=Stage(epochs=45, addon_rate=2e-3, prototype_rate=1e-2, **_STEADY),
        tree=TreeSettings(
            spare_leaves=0.5,
            patches_per_question=8,
            steepness=(12, 20),
            growth=Growth(
                levels=(3, 2),
                noise=1,
                step_cost=0.01,
                question_cost=0.02,
                training=Stage(epochs=12, **_FREE_RATES),
                tuning=Stage(epochs=5, addon_rate=5e-4, decision_rate=5e-4, weight_decay=0.01),
            ),
        ),
    ),
    "paper": Recipe(
        kind="prototree",
        **PAPER,
        addon="sigmoid",
        dimensions=256,
        similarity="distance",
        augmentation="prototree",
        batch_size=64,
        views_per_epoch=5,
        stages=[
            Stage(epochs=30, milestones=[], **_PAPER_RATES),
            Stage(
                epochs=70,
                backbone_rate=1e-5,
                milestones=[30, 40, 50, 60],
                decay=0.5,
                **_PAPER_RATES,
            ),
        ],
        tree=TreeSettings(height=9),
    ),
}
