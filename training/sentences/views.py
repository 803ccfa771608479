"""What the generator is shown of each photo, read once from the cached features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from protolens.runtime.evidence_cells import EvidenceCells
from protolens.runtime.grounding import Grounded, Grounder
from protolens.runtime.parallel import progress
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Features
from protolens.training.features.memory_map import MemoryMap
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate_columns
from protolens.training.models.network import Network
from protolens.training.sentences.detectors import FOLDS, regions
from protolens.training.sentences.generator import Generator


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
        self._regions, matched = MemoryMap(), EvidenceCells(model)

        def view(features: Features) -> list[Tensor]:
            cells, pooled, _ = features
            outputs = {
                name: each.cpu().numpy() for name, each in network.read(cells, pooled).items()
            }
            rows = ({name: each[at] for name, each in outputs.items()} for at in range(len(cells)))
            shares = torch.from_numpy(np.stack([matched.shares(row) for row in rows]))
            self._regions.append(regions(cells, model.grid))
            patches = matched_patches(cells.cpu(), shares)
            return [pooled.cpu(), patches, shares, torch.from_numpy(outputs["label"])]

        batches, count = store.stream(entries), -(-len(entries) // store.BATCH)
        views = map(view, progress(batches, "Matching patches", count, "batch"))
        self.pooled, self.patches, self.matched, self.predicted = concatenate_columns(
            views, len(entries)
        )

    def __len__(self) -> int:
        return len(self.pooled)

    def regions(self, indices: Tensor) -> Tensor:
        """[N, R, C]."""
        return self._regions[indices].float()

    @torch.no_grad()
    def described(self, generator: Generator, trained_on: bool = False) -> Tensor:
        """[N, D]."""
        return torch.cat(
            [
                generator.describe(
                    self.pooled[some],
                    self.patches[some],
                    self.regions(some),
                    self.matched[some],
                    some % FOLDS if trained_on else None,
                )
                for some in torch.arange(len(self)).split(64)
            ]
        )

    @torch.no_grad()
    def grounded(
        self, generator: Generator, grounder: Grounder, sentences: list[list[str]], photos: Tensor
    ) -> list[Grounded]:
        """What is left of each sentence, as said of the photo beside it."""
        return list(map(grounder.ground, sentences, *self.grounds(generator, photos), strict=True))

    @torch.no_grad()
    def grounds(self, generator: Generator, photos: Tensor) -> tuple[np.ndarray, list[list[int]]]:
        """Each region's support of each claim [N, R, K], and the regions that each reply shows."""
        shown = [np.flatnonzero(each).tolist() for each in self.matched[photos].numpy()]
        return generator.detectors(self.regions(photos)).numpy(), shown
