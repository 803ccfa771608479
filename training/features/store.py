"""A frozen backbone's features, streamed from the cache: of whole photos, or of their regions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.schemas.reasoning import Box
from protolens.schemas.run import Entry
from protolens.training.features.backbone import (
    Backbone,
    Features,
    average_window,
    fingerprint,
    summarise,
)
from protolens.training.features.chooser import Chooser
from protolens.training.features.photo_cache import PhotoCache, Tensors
from protolens.training.loop.device import fast_dtype, mixed_precision

# Of a whole photo's cells, training keeps the most salient, and a few that must not match.
_SALIENT, _OTHERS = 24, 8
_LEAST_SOURCE_CELLS = 16


class Digest(NamedTuple):
    """What training keeps of some photos, on the CPU."""

    cells: Tensor  # [N, V, C]: those that a head learns from
    outline: Tensor  # [N, R, C]: one vector for each region
    summary: Tensor  # [N, S]: what a probe sees


class FeatureStore(ABC):
    BATCH: ClassVar[int]  # photos that are worth loading at once

    def __init__(self, backbone: Backbone, photos: Photos) -> None:
        self.backbone, self.photos, self.device = backbone, photos, backbone.mean.device

    @abstractmethod
    def fill(self, entries: Sequence[Entry]) -> None:
        """Compute the features of these photos, where the cache lacks them."""

    @abstractmethod
    def load(self, entries: Sequence[Entry]) -> Features:
        """What a head sees of each photo, in float32 on the device."""

    @abstractmethod
    def digest(self, features: Features) -> Digest: ...

    @abstractmethod
    def source_cells(self, features: Features, share: float) -> Tensor:
        """[N, S]: the cells that may become prototypes."""

    def corners(self, entry: Entry, cell: int) -> Box | None:
        """The pixels of the canvas that a cell's region reads, if the photo has regions."""
        return None

    def stream(self, entries: Sequence[Entry], size: int | None = None) -> Iterator[Features]:
        size = size or self.BATCH
        for start in range(0, len(entries), size):
            yield self.load(entries[start : start + size])

    @cached_property
    def _fast_backbone(self) -> Backbone:
        return self.backbone.halved(fast_dtype(self.device))


class WholePhotoStore(FeatureStore):
    """Cells and saliency come averaged over their windows."""

    BATCH = 8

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

    def digest(self, features: Features) -> Digest:
        order, total = features.saliency.argsort(dim=1, descending=True), features.cells.shape[1]
        if total > _SALIENT + _OTHERS:
            others = torch.linspace(_SALIENT, total - 1, _OTHERS).long()
            order = order[:, torch.cat([torch.arange(_SALIENT), others])]
        cells = features.cells.take_along_dim(order[..., None], 1).cpu()
        return Digest(cells, cells[:, :_SALIENT].mean(1, keepdim=True), summarise(features))

    def source_cells(self, features: Features, share: float) -> Tensor:
        total = features.cells.shape[1]
        count = min(max(round(total * share), _LEAST_SOURCE_CELLS), total)
        return features.saliency.topk(count).indices

    def _describe(self, pixels: Tensor) -> Tensors:
        with mixed_precision(self.device):
            features = self._fast_backbone.describe(self.backbone.normalise(pixels))
        return features._replace(cells=features.cells.bfloat16())._asdict()


class RegionStore(FeatureStore):
    """A photo's cells are its regions: the chosen ones and then the whole photo."""

    BATCH = 256

    def __init__(self, backbone: Backbone, chooser: Chooser, photos: Photos) -> None:
        super().__init__(backbone, photos)
        self.chooser = chooser
        key, canvas = backbone.fingerprint(), chooser.windows.canvas
        choice = fingerprint(chooser, f"{key} {chooser.windows.count}")
        self._chosen = PhotoCache(photos, canvas, choice, self._describe_chosen, self.device)
        self._whole = PhotoCache(photos, canvas, f"{key}-whole", self._describe_whole, self.device)

    def fill(self, entries: Sequence[Entry]) -> None:
        self._chosen.fill(entries, "Reading regions")
        self._whole.fill(entries, "Reading the wide look")

    def load(self, entries: Sequence[Entry]) -> Features:
        cells = self._chosen.load(entries)["features"].to(self.device)
        cells = torch.cat([cells, self._whole.load(entries)["features"].to(self.device)], 1)
        return Features(cells, cells[:, 0], torch.ones_like(cells[..., 0]))

    def digest(self, features: Features) -> Digest:
        cells = features.cells.cpu()
        return Digest(cells, cells, cells.mean(1))

    def source_cells(self, features: Features, share: float) -> Tensor:
        """Never the whole photo, which a bundle could not show."""
        count = self.chooser.windows.count
        return torch.arange(count, device=self.device).expand(len(features.cells), count)

    def corners(self, entry: Entry, cell: int) -> Box:
        x0, y0, x1, y1 = self._chosen.load([entry])["corners"][0, cell].tolist()
        return x0, y0, x1, y1

    def _describe_chosen(self, canvas: Tensor) -> Tensors:
        corners = self.chooser.choose(canvas)
        pixels = self.chooser.windows.cut(canvas, corners[:, :-1])
        return {"features": self._encode(pixels), "corners": corners}

    def _describe_whole(self, canvas: Tensor) -> Tensors:
        return {"features": self._encode(self.chooser.windows.whole(canvas)[:, None])}

    def _encode(self, pixels: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return self._fast_backbone.each_alone(pixels).float()
