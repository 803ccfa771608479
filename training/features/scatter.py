"""Class means and within-class scatter, gathered in one pass, and the linear probe made of them."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional


class Scatter:
    def __init__(self, classes: int) -> None:
        # The sums and the moment take their width from the first values.
        self._counts = self._sums = torch.zeros(classes, 1, dtype=torch.float64)
        self._moment = torch.zeros((), dtype=torch.float64)

    def add(self, values: Tensor, classes: Tensor) -> Self:
        """values [N, C] of classes [N]."""
        values, count = values.double(), len(self._counts)
        self._counts = self._counts + classes.bincount(minlength=count)[:, None]
        self._sums = self._sums.expand(count, values.shape[1]).index_add(0, classes, values)
        self._moment = self._moment + values.T @ values
        return self

    @property
    def means(self) -> Tensor:
        return (self._sums / self._counts.clamp(min=1)).float()

    @property
    def count(self) -> float:
        return float(self._counts.sum())

    @property
    def within(self) -> Tensor:
        """The covariance [C, C] of values about their class's mean."""
        return (self._moment - self._sums.T @ (self._sums / self._counts.clamp(min=1))) / self.count


def mean_by(values: Tensor, groups: Tensor) -> Tensor:
    """[N, C] to the mean [G, C] of each group."""
    sums = values.new_zeros(int(groups.max()) + 1, values.shape[1]).index_add(0, groups, values)
    return sums / groups.bincount().clamp(min=1)[:, None]


def whitening(covariance: Tensor, shrinkage: float) -> Tensor:
    """W [C, C] such that x W has unit covariance, after shrinking that toward a sphere."""
    spread, axes = torch.linalg.eigh(covariance.double())
    spread = torch.lerp(spread.clamp(min=0), spread.mean().clamp(min=1e-12), shrinkage)
    return (axes * spread.rsqrt() @ axes.T).float()


@dataclass(frozen=True)
class Probe:
    """Linear discriminant analysis on photos' summaries: the black box, and the teacher."""

    centre: Tensor  # [S]
    whiten: Tensor  # [S, S]
    directions: Tensor  # [K, S]

    @classmethod
    def fit(cls, scatter: Scatter) -> Probe:
        means = scatter.means
        width = means.shape[1]
        # The fewer photos there are for each dimension, the less their covariance is trusted.
        whiten = whitening(scatter.within, max(0.1, width / (width + 8 * scatter.count)))
        centre = means.mean(0)
        return cls(centre, whiten, functional.normalize((means - centre) @ whiten))

    def whitened(self, summaries: Tensor) -> Tensor:
        return (summaries - self.centre) @ self.whiten

    def cosines(self, summaries: Tensor) -> Tensor:
        """[N, S] to [N, K]."""
        return functional.normalize(self.whitened(summaries)) @ self.directions.T


def held_out_cosines(summaries: Tensor, classes: Tensor, folds: Tensor) -> Tensor:
    """[N, K]: each photo's cosines by a probe that was fitted without its fold."""
    count = int(classes.max()) + 1
    cosines = summaries.new_zeros(len(summaries), count)
    for fold in folds.unique():
        if not (out := folds == fold).all():
            probe = Probe.fit(Scatter(count).add(summaries[~out], classes[~out]))
            cosines[out] = probe.cosines(summaries[out])
    return cosines
