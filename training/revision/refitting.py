"""Training's last stages again, with banned patches overlooked and their pasting ignored."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from protolens.data.manifest import Manifest
from protolens.schemas.recipe import Recipe, Stage
from protolens.schemas.run import Entry, photos_in
from protolens.training.features.backbone import Features
from protolens.training.features.statistics import gather_statistics
from protolens.training.features.store import FeatureStore
from protolens.training.loop.batches import Batches
from protolens.training.loop.fitting import Fitter, Objective
from protolens.training.loop.validation import Validation
from protolens.training.pipeline import Training
from protolens.training.revision.counterexamples import Ignoring
from protolens.training.revision.lookalikes import LookAlikes, widened

# For the papers' recipes, which do not train the add-on after projection.
_GENTLE_ANCHORING = Stage(epochs=5, addon_rate=1e-4)
_LEAST_EPOCH = 2000
# What is left of a banned cell's saliency. Not 0, since a photo may have no other cells.
_OVERLOOKED = 1e-6


def on_cached_features(recipe: Recipe) -> Recipe:
    """The backbone stays as training left it, whatever the recipe did with it."""
    anchoring = recipe.anchoring if recipe.anchoring.epochs else _GENTLE_ANCHORING
    epoch = {"views_per_epoch": 1, "least_epoch": recipe.least_epoch or _LEAST_EPOCH}
    return recipe.model_copy(update={"augmentation": "features", "anchoring": anchoring, **epoch})


class OverlookingStore(FeatureStore):
    """A watermark tells its class best of all cells, and would draw all of training to itself."""

    def __init__(self, store: FeatureStore, alike: LookAlikes, banned: Tensor) -> None:
        super().__init__(store.backbone, store.photos)
        self._alike, self._banned = alike, banned

    def banned_cells(self, cells: Tensor) -> Tensor:
        """cells [N, U, C] to [N, U]: the look-alikes, and all whose box overlaps one of theirs."""
        grid = self.backbone.grid
        return widened(self._alike.among(cells, self._banned), grid, grid.window - 1)

    def load(self, entries: Sequence[Entry]) -> Features:
        cells, pooled, saliency = super().load(entries)
        return Features(
            cells, pooled, saliency.where(~self.banned_cells(cells), saliency * _OVERLOOKED)
        )


@dataclass(frozen=True)
class IgnoringFitter(Fitter):
    pairs: Tensor

    def fit(self, title: str, stage: Stage, objective: Objective, batches: Batches) -> None:
        objective = Ignoring(objective, self.pairs) if stage.addon_rate else objective
        super().fit(title, stage, objective, batches)


class Retraining(Training):
    def __init__(self, manifest: Manifest, store: OverlookingStore, fitter: IgnoringFitter) -> None:
        self.store = self.overlooking = store
        super().__init__(manifest, fitter.recipe, store.backbone, fitter)

    def read_features(self) -> None:
        self.statistics = gather_statistics(self.store, self.entries, self.classes)
        self.validation = Validation(
            self.store, photos_in(self.manifest.entries, "val"), self.labels
        )
