"""How a model sees a photo: through a backbone, whole or in the regions that a chooser picks."""

from dataclasses import dataclass

from protolens.data.photos import Photos
from protolens.schemas.reasoning import Grid, Regions
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry, RunRecord
from protolens.training.features.backbone import Backbone
from protolens.training.features.chooser import Chooser, Glance
from protolens.training.features.store import FeatureStore, RegionStore, WholePhotoStore
from protolens.training.features.trials import Trials


@dataclass(frozen=True)
class Sight:
    backbone: Backbone
    chooser: Chooser | None = None

    @classmethod
    def learn(cls, recipe: Recipe, whole: WholePhotoStore, training: list[Entry]) -> Sight:
        if (settings := recipe.regions) is None:
            return cls(whole.backbone)
        backbone = Backbone(recipe, settings.size, download=True).to(whole.device)
        glance = Glance(Backbone(recipe, settings.glance_size, download=True), settings.size)
        trials = Trials(settings, whole, backbone, glance.to(whole.device), training)
        return cls(backbone, trials.best_chooser())

    @classmethod
    def blank(cls, record: RunRecord) -> Sight:
        """A stored run's layers, still without its weights. It needs no network connection."""
        recipe = record.recipe

        def backbone(size: int) -> Backbone:
            return Backbone(recipe, size, download=False, stored=record.architecture)

        if (settings := recipe.regions) is None or record.regions is None:
            return cls(backbone(recipe.image_size))
        glance = Glance(backbone(settings.glance_size), settings.size)
        return cls(backbone(settings.size), Chooser(glance, settings, record.regions.side))

    @property
    def size(self) -> int:
        """The side of the square that a photo is resized to."""
        return self.chooser.windows.canvas if self.chooser else self.backbone.size

    @property
    def grid(self) -> Grid:
        """A chosen region is matched as a whole, so that its box is all that was seen."""
        return Grid(side=1, window=1) if self.chooser else self.backbone.grid

    @property
    def channels(self) -> int:
        return self.backbone.channels * (2 if self.chooser else 1)

    @property
    def regions(self) -> Regions | None:
        if self.chooser is None:
            return None
        return Regions(count=self.chooser.windows.count, side=self.chooser.side, canvas=self.size)

    def store(self, photos: Photos) -> FeatureStore:
        if self.chooser is None:
            return WholePhotoStore(self.backbone, photos)
        return RegionStore(self.backbone, self.chooser, photos)
