"""What the generator is shown of each photo, read once from the cached features."""

import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from runtime.matched import MatchedCells
from runtime.parallel import progress
from schemas.reasoning import Reasoning
from schemas.run import Entry
from training.cache import cache_folder
from training.features import FeatureStore
from training.network import Network
from training.sentences.detectors import FOLDS, regions
from training.sentences.generator import Generator

_BATCH = 8


def matched_patches(cells: Tensor, shares: Tensor) -> Tensor:
    """[N, C]: the mean of the backbone's `cells` [N, U, C] where the prototypes matched [N, U]."""
    return (shares[:, None] @ cells)[:, 0]


class Views:
    """On the CPU. Regions wait in an unnamed scratch file, so memory holds two vectors a photo."""

    @torch.no_grad()
    def __init__(
        self, model: Reasoning, network: Network, store: FeatureStore, entries: Sequence[Entry]
    ) -> None:
        store.fill(entries)
        self._file = tempfile.TemporaryFile(dir=cache_folder("scratch"))  # noqa: SIM115
        matched, parts = MatchedCells(model), []
        batches, count = store.stream(entries, _BATCH), -(-len(entries) // _BATCH)
        for cells, pooled, _ in progress(batches, "Matching patches", count, "batch"):
            outputs = {
                name: each.cpu().numpy() for name, each in network.read(cells, pooled).items()
            }
            rows = ({name: each[at] for name, each in outputs.items()} for at in range(len(cells)))
            shares = torch.from_numpy(np.stack([matched.shares(row) for row in rows]))
            patches = matched_patches(cells.cpu(), shares)
            parts.append((pooled.cpu(), patches, torch.from_numpy(outputs["label"])))
            kept = regions(cells, model.grid).cpu().bfloat16().contiguous()
            self._file.write(kept.view(torch.int16).numpy().data)
        self._shape = kept.shape[1:]
        self.pooled, self.patches, self.predicted = map(torch.cat, zip(*parts, strict=True))

    def __len__(self) -> int:
        return len(self.pooled)

    def regions(self, indices: Tensor) -> Tensor:
        """[N, R, C]."""
        rows = np.empty((len(indices), *self._shape), np.int16)
        for row, index in zip(rows, indices.tolist(), strict=True):
            self._file.seek(index * row.nbytes)
            self._file.readinto(row.data)
        return torch.from_numpy(rows).view(torch.bfloat16).float()

    @torch.no_grad()
    def described(self, generator: Generator, trained_on: bool = False) -> Tensor:
        """[N, 2 C + W]."""
        return torch.cat(
            [
                generator.describe(
                    self.pooled[some],
                    self.patches[some],
                    self.regions(some),
                    some % FOLDS if trained_on else None,
                )
                for some in torch.arange(len(self)).split(64)
            ]
        )
