"""How a model sees a photo: through a backbone, whole or in the regions that a chooser picks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from protolens.data.photos import Photos
from protolens.schemas.reasoning import Grid, Regions
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import RunRecord
from protolens.training.features.backbone import Backbone
from protolens.training.features.chooser import Chooser, new_glance
from protolens.training.features.store import FeatureStore, RegionStore, WholePhotoStore


@dataclass(frozen=True)
class Sight:
    backbone: Backbone
    chooser: Chooser | None = None

    @classmethod
    def of(cls, regions: Regions, recipe: Recipe, backbone: Callable[[int], Backbone]) -> Sight:
        """With a chooser that is still to be taught. `backbone` makes one for a size of image."""
        assert recipe.regions is not None
        glance = new_glance(backbone, recipe.regions, regions.glance)
        chooser = Chooser(glance, regions.count, regions.size, regions.side)
        return cls(backbone(regions.size).cut_to(regions.depth), chooser)

    @classmethod
    def blank(cls, record: RunRecord) -> Sight:
        """A stored run's layers, still without its weights. It needs no network connection."""
        recipe = record.recipe
        backbone = partial(Backbone, recipe, download=False, stored=record.architecture)
        if record.regions is None:
            return cls(backbone(recipe.image_size))
        return cls.of(record.regions, recipe, backbone)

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
        return Regions(
            count=self.chooser.windows.count,
            side=self.chooser.side,
            canvas=self.size,
            size=self.backbone.size,
            depth=self.backbone.depth,
            glance=self.chooser.glance.name,
        )

    def store(self, photos: Photos) -> FeatureStore:
        if self.chooser is None:
            return WholePhotoStore(self.backbone, photos)
        return RegionStore(self.backbone, self.chooser, photos)
