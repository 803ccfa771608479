"""A frozen backbone's features, streamed from the cache: of whole photos, or of their regions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Backbone, Features, average_window, fingerprint
from protolens.training.features.chooser import Chooser
from protolens.training.features.photo_cache import PhotoCache, Tensors
from protolens.training.loop.device import fast_dtype, mixed_precision


class FeatureStore(ABC):
    def __init__(self, backbone: Backbone, photos: Photos) -> None:
        self.backbone, self.photos, self.device = backbone, photos, backbone.mean.device

    @abstractmethod
    def fill(self, entries: Sequence[Entry]) -> None:
        """Compute the features of these photos, where the cache lacks them."""

    @abstractmethod
    def load(self, entries: Sequence[Entry]) -> Features:
        """What a head sees of each photo, in float32 on the device."""

    def stream(self, entries: Sequence[Entry], size: int = 32) -> Iterator[Features]:
        for start in range(0, len(entries), size):
            yield self.load(entries[start : start + size])

    @cached_property
    def _fast_backbone(self) -> Backbone:
        return self.backbone.halved(fast_dtype(self.device))


class WholePhotoStore(FeatureStore):
    """Cells and saliency come averaged over their windows."""

    def __init__(self, backbone: Backbone, photos: Photos) -> None:
        super().__init__(backbone, photos)
        self.key = backbone.fingerprint()
        self._cache = PhotoCache(photos, backbone.size, self.key, self._describe, self.device)

    def fill(self, entries: Sequence[Entry]) -> None:
        self._cache.fill(entries, "Reading photos")

    def load(self, entries: Sequence[Entry]) -> Features:
        loaded, grid = self._cache.load(entries), self.backbone.grid
        cells, pooled, saliency = (loaded[n].to(self.device).float() for n in Features._fields)
        saliency = average_window(saliency[..., None], grid)[..., 0]
        return Features(average_window(cells, grid), pooled, saliency)

    def _describe(self, pixels: Tensor) -> Tensors:
        with mixed_precision(self.device):
            features = self._fast_backbone.describe(self.backbone.normalise(pixels))
        return features._replace(cells=features.cells.bfloat16())._asdict()


class RegionStore(FeatureStore):
    """A photo's cells are its regions: the chosen ones and then, if `wide`, the whole photo."""

    def __init__(
        self, backbone: Backbone, chooser: Chooser, photos: Photos, wide: bool = True
    ) -> None:
        super().__init__(backbone, photos)
        self.chooser, self._wide = chooser, wide
        key, canvas = backbone.fingerprint(), chooser.windows.canvas
        choice = fingerprint(chooser, f"{key} {chooser.windows.count}")
        self._chosen = PhotoCache(photos, canvas, choice, self._describe_chosen, self.device)
        self._whole = PhotoCache(photos, canvas, f"{key}-whole", self._describe_whole, self.device)

    def fill(self, entries: Sequence[Entry]) -> None:
        self._chosen.fill(entries, "Reading regions")
        if self._wide:
            self._whole.fill(entries, "Reading the wide look")

    def load(self, entries: Sequence[Entry]) -> Features:
        cells = self._chosen.load(entries)["features"].to(self.device)
        pooled = cells.mean(1)
        if self._wide:
            cells = torch.cat([cells, self._whole.load(entries)["features"].to(self.device)], 1)
        return Features(cells, pooled, torch.ones_like(cells[..., 0]))

    def corners(self, entries: Sequence[Entry]) -> Tensor:
        """[N, R, 4]: the pixels of the canvas that each region reads."""
        return self._chosen.load(entries)["corners"]

    def _describe_chosen(self, canvas: Tensor) -> Tensors:
        corners, pixels = self.chooser(canvas)
        return {"features": self._encode(pixels[:, :-1]), "corners": corners}

    def _describe_whole(self, canvas: Tensor) -> Tensors:
        return {"features": self._encode(self.chooser.windows.whole(canvas)[:, None])}

    def _encode(self, pixels: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return self._fast_backbone.each_alone(pixels).float()
