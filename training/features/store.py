"""A frozen backbone's features: computed once for each photo, then streamed from the cache."""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.runtime.images import DECODER_VERSION
from protolens.runtime.parallel import in_order, progress
from protolens.runtime.storage import whole_file
from protolens.schemas.run import Entry
from protolens.training.features import cache
from protolens.training.features.backbone import Backbone, Features, average_window
from protolens.training.features.relevance import ClassRelevance
from protolens.training.loop.device import (
    fast_dtype,
    mixed_precision,
    rank,
    wait_for_ranks,
    world_size,
)

_NOISE, _NOISE_LIMIT = 0.2, 0.25


def add_noise(inputs: Tensor, seed: int) -> Tensor:
    """Sensor-like noise on normalised inputs, as in the stability score."""
    noise = torch.randn(inputs.shape, generator=torch.Generator().manual_seed(seed)) * _NOISE
    return inputs + noise.clamp(-_NOISE_LIMIT, _NOISE_LIMIT).to(inputs.device)


class FeatureStore:
    """With `noisy`, it holds a second view of each photo: the same with noise added."""

    def __init__(self, backbone: Backbone, photos: Photos, noisy: bool = False) -> None:
        self.backbone, self.photos, self._noisy = backbone, photos, noisy
        self.device = backbone.mean.device
        precision = str(fast_dtype(self.device)).removeprefix("torch.")
        key = f"{backbone.fingerprint()}-{precision}-{DECODER_VERSION}{'-noisy' * noisy}"
        self._folder = cache.cache_folder("features") / key
        self.focus: ClassRelevance | None = None
        # File times are coarser than the clock.
        self._opened = time.time() - 2

    def fill(self, entries: Sequence[Entry]) -> None:
        """Compute what is missing. Ranks share the work if they share the cache."""
        self._compute(entries[rank() :: world_size()])
        wait_for_ranks()
        if world_size() > 1:
            self._compute(entries)
        if rank() == 0:
            cache.trim(self._folder.parent, keep_since=self._opened - 3600)

    def load(self, entries: Sequence[Entry]) -> Features:
        """Float32 features on the device, with cells and saliency averaged over their windows."""
        files = [safetensors.torch.load(self._path(entry).read_bytes()) for entry in entries]
        cells, pooled, saliency = (
            torch.stack([file[name] for file in files]).to(self.device).float()
            for name in Features._fields
        )
        grid = self.backbone.grid
        saliency = average_window(saliency[..., None], grid)[..., 0]
        return Features(average_window(cells, grid), pooled, saliency)

    def stream(self, entries: Sequence[Entry], size: int = 32) -> Iterator[Features]:
        for start in range(0, len(entries), size):
            yield self.load(entries[start : start + size])

    def relevance(self, entries: Sequence[Entry], features: Features) -> Tensor:
        """[N, U]: how much each cell tells of its photo's class; without a focus, its saliency."""
        if self.focus is None:
            return features.saliency / features.saliency.amax(1, keepdim=True)
        return self.focus.relevance(features, [entry.label for entry in entries])

    def _path(self, entry: Entry) -> Path:
        return self._folder / entry.hash[:2] / f"{entry.hash}.safetensors"

    def _compute(self, entries: Sequence[Entry]) -> None:
        missing = []
        for entry in entries:
            try:
                os.utime(self._path(entry))
            except FileNotFoundError:
                missing.append(entry)
        # On a CPU larger batches gain nothing, and one shape keeps each photo's rounding the same.
        size = 64 if self.device.type == "cuda" else 4
        decoded = in_order(lambda each: self.photos.decode(each, self.backbone.size), missing)
        pairs = iter(progress(zip(missing, decoded, strict=True), "Reading features", len(missing)))
        while batch := list(itertools.islice(pairs, size)):
            padded = batch + batch[:1] * (size - len(batch))
            pixels = torch.from_numpy(np.stack([photo.pixels for _, photo in padded]))
            inputs = self.backbone.normalise(pixels.to(self.device))
            if self._noisy:
                seeds = (int(entry.hash[:8], 16) for entry, _ in padded)
                inputs = torch.stack(list(map(add_noise, inputs, seeds, strict=True)))
            with torch.no_grad(), mixed_precision(self.device):
                features = self.backbone.describe(inputs)
            for index, (entry, _) in enumerate(batch):
                self._save(entry, Features(*(part[index] for part in features)))

    def _save(self, entry: Entry, features: Features) -> None:
        tensors = features._replace(cells=features.cells.bfloat16())._asdict()
        data = safetensors.torch.save(
            {name: each.cpu().contiguous() for name, each in tensors.items()}
        )
        with whole_file(self._path(entry)) as draft:
            draft.write_bytes(data)
