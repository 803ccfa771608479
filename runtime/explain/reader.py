"""What each kind of model supplies at run time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.wording import Names
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import Alternative, Contrast, Explanation, Options, Reply
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Wording

Floats = NDArray[np.floating]
# How badly the labels' probabilities [N] foretell which of them are right.
Loss = Callable[[Floats], float]


@dataclass(frozen=True)
class Reading:
    probability: float
    alternatives: list[Alternative]
    summary: str
    explanation: Explanation
    contrast: Contrast | None


class Reader(ABC):
    """Reads the graph's outputs. They are one image's, without a batch axis, except in `fit`."""

    def __init__(self, model: Reasoning) -> None:
        self._labels, self._columns = model.labels, model.columns()

    @abstractmethod
    def read(
        self, outputs: Outputs, matches: Matches, calibration: Calibration, options: Options
    ) -> Reading:
        """The parts of a reply that depend on the kind."""

    @abstractmethod
    def fit(self, outputs: Outputs, loss: Loss) -> tuple[float, float]:
        """The calibration's scale and offset with the least loss, over `outputs` [N, ...]."""

    @abstractmethod
    def evidence(self, outputs: Outputs) -> list[int]:
        """The ids of the prototypes that speak for the label."""

    @staticmethod
    @abstractmethod
    def word(reply: Reply, names: Names, most: int | None) -> Wording:
        """A reply's reasons in words. Rows beyond the `most` are summed up, where they can be."""
