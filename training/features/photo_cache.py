"""Tensors that are computed once for each photo, and then read from the cache."""

import itertools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.runtime.images import DECODER_VERSION
from protolens.runtime.parallel import progress
from protolens.runtime.storage import whole_file
from protolens.schemas.run import Entry
from protolens.training.features import cache
from protolens.training.loop.device import (
    fast_dtype,
    on_each_core,
    rank,
    wait_for_ranks,
    world_size,
)

type Tensors = dict[str, Tensor]


class PhotoCache:
    def __init__(
        self,
        photos: Photos,
        size: int,
        key: str,
        compute: Callable[[Tensor], Tensors],
        device: torch.device,
    ) -> None:
        """`compute` takes pixels [N, size, size, 3], and `key` names all else it depends on."""
        self._photos, self._size, self._compute, self._device = photos, size, compute, device
        precision = str(fast_dtype(device)).removeprefix("torch.")
        decoding = "-".join(map(str, (size, DECODER_VERSION, *(photos.levels or ()))))
        self._folder = cache.cache_folder("features") / f"{key}-{precision}-{decoding}"
        # File times are coarser than the clock.
        self._opened = time.time() - 2

    def fill(self, entries: Sequence[Entry], title: str) -> None:
        """Compute what is missing. Ranks share the work if they share the cache."""
        grown = self._add(entries[rank() :: world_size()], title)
        wait_for_ranks()
        if world_size() > 1:
            self._add(entries, title)
        if grown and rank() == 0:
            cache.trim(self._folder.parent, keep_since=self._opened - 3600)

    def load(self, entries: Sequence[Entry]) -> Tensors:
        files = [safetensors.torch.load(self._path(entry).read_bytes()) for entry in entries]
        return {name: torch.stack([file[name] for file in files]) for name in files[0]}

    def _path(self, entry: Entry) -> Path:
        return self._folder / entry.hash[:2] / f"{entry.hash}.safetensors"

    def _add(self, entries: Sequence[Entry], title: str) -> bool:
        """Whether any was missing."""
        missing = []
        for entry in entries:
            try:
                os.utime(self._path(entry))
            except FileNotFoundError:
                missing.append(entry)
        # On a CPU larger batches gain nothing, and one shape keeps each photo's rounding the same.
        size = 64 if self._device.type == "cuda" else 4

        def add(batch: tuple[Entry, ...]) -> tuple[Entry, ...]:
            pixels = [self._photos.decode(entry, self._size).pixels for entry in batch]
            padded = np.stack(pixels + pixels[:1] * (size - len(batch)))
            with torch.no_grad():
                computed = self._compute(torch.from_numpy(padded).to(self._device))
            for index, entry in enumerate(batch):
                own = {name: each[index].cpu().contiguous() for name, each in computed.items()}
                with whole_file(self._path(entry)) as draft:
                    draft.write_bytes(safetensors.torch.save(own))
            return batch

        done = on_each_core(add, list(itertools.batched(missing, size, strict=False)))
        list(progress(itertools.chain.from_iterable(done), title, len(missing)))
        return bool(missing)
