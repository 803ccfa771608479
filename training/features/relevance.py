"""Which cells of a training photo tell its class. This guides training, and is not exported.

A backbone's own saliency also lights up clutter. Since a transformer's cells all know something of
the whole photo, a prototype from the background would work, and explain nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from protolens.training.features.backbone import Features
from protolens.training.features.scatter import Scatter, whitening

_SHRINKAGE = 0.5
_CELLS_PER_PHOTO = 8


@dataclass(frozen=True)
class ClassRelevance:
    # For each label, the direction [C] in which its photos differ from those of other classes.
    directions: dict[str, Tensor]

    @classmethod
    def fit(
        cls, batches: Iterable[Features], labels: Sequence[str], channels: int
    ) -> ClassRelevance:
        """`labels` has the label of each photo in `batches`."""
        names = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        classes = torch.tensor([names[label] for label in labels])
        spread, by_class = Scatter(1, channels), Scatter(len(names), channels)
        for features in batches:
            step = max(1, features.cells.shape[1] // _CELLS_PER_PHOTO - 1)
            cells = features.cells[:, ::step].flatten(0, 1).cpu()
            spread.add(cells, torch.zeros(len(cells), dtype=torch.long))
            done = int(by_class.count)
            by_class.add(salient_mean(features).cpu(), classes[done : done + len(features.cells)])
        whiten, centres = whitening(spread.within, _SHRINKAGE), by_class.means
        return cls(dict(zip(names, (centres - centres.mean(0)) @ whiten @ whiten, strict=True)))

    def relevance(self, features: Features, labels: Sequence[str]) -> Tensor:
        """[N, U]: saliency times the squared lead along the class's direction, at most 1."""
        directions = torch.stack([self.directions[label] for label in labels]).to(features.cells)
        along = (features.cells @ directions[..., None])[..., 0]
        lead = (along - along.median(1, keepdim=True).values).relu()
        # The small constant leaves the cells without a lead in the order of their saliency.
        relevance = features.saliency * (functional.normalize(lead, p=torch.inf).square() + 1e-3)
        return functional.normalize(relevance, p=torch.inf)


def salient_mean(features: Features) -> Tensor:
    """[N, C]: the saliency-weighted mean cell."""
    return (functional.normalize(features.saliency, p=1)[:, None] @ features.cells)[:, 0]
