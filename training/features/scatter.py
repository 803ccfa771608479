"""Class means and within-class scatter, gathered in one pass, and the linear probe made of them."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


class Scatter:
    def __init__(self, classes: int, width: int) -> None:
        self._counts = torch.zeros(classes, 1, dtype=torch.float64)
        self._sums = torch.zeros(classes, width, dtype=torch.float64)
        self._moment = torch.zeros(width, width, dtype=torch.float64)

    def add(self, values: Tensor, classes: Tensor) -> None:
        """values [N, C] of classes [N]."""
        values = values.double()
        self._counts.index_add_(0, classes, values.new_ones(len(values), 1))
        self._sums.index_add_(0, classes, values)
        self._moment += values.T @ values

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


def whitening(covariance: Tensor, shrinkage: float) -> Tensor:
    """W [C, C] such that x W has unit covariance, after shrinking that toward a sphere."""
    spread, axes = torch.linalg.eigh(covariance.double())
    spread = torch.lerp(spread.clamp(min=0), spread.mean().clamp(min=1e-12), shrinkage)
    return (axes * spread.rsqrt() @ axes.T).float()


@dataclass(frozen=True)
class Probe:
    """Linear discriminant analysis on whole-image summaries: the black box, and the teacher."""

    centre: Tensor  # [S]
    whiten: Tensor  # [S, S]
    directions: Tensor  # [K, S]

    @classmethod
    def fit(cls, scatter: Scatter) -> Probe:
        means = scatter.means
        width = means.shape[1]
        # The fewer photos there are for each dimension, the less their covariance is trusted.
        whiten = whitening(scatter.within, max(0.02, width / (width + 8 * scatter.count)))
        centre = means.mean(0)
        return cls(centre, whiten, functional.normalize((means - centre) @ whiten))

    @classmethod
    def on(cls, summaries: Tensor, classes: Tensor, class_count: int) -> Probe:
        scatter = Scatter(class_count, summaries.shape[1])
        scatter.add(summaries, classes)
        return cls.fit(scatter)

    def cosines(self, summaries: Tensor) -> Tensor:
        """[N, S] to [N, K]."""
        return functional.normalize((summaries - self.centre) @ self.whiten) @ self.directions.T


def held_out_cosines(summaries: Tensor, classes: Tensor, folds: Tensor) -> Tensor:
    """[N, K]: each photo's cosines by a probe that was fitted without its fold."""
    count = int(classes.max()) + 1
    cosines = summaries.new_zeros(len(summaries), count)
    for fold in folds.unique():
        if not (out := folds == fold).all():
            cosines[out] = Probe.on(summaries[~out], classes[~out], count).cosines(summaries[out])
    return cosines
