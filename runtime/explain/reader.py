"""What each kind of model supplies at run time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.wording import Names
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import Alternative, ClosestCall, Contrast, Explanation, Options, Reply
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Wording

Floats = NDArray[np.floating]
# From a calibration's scale and offset to the probabilities [N] of some images' labels.
Probabilities = Callable[[float, float], Floats]


@dataclass(frozen=True)
class Reading:
    probability: float
    alternatives: list[Alternative]
    summary: str
    explanation: Explanation
    contrast: Contrast | None


class Reader(ABC):
    """Reads the graph's outputs. They are one image's, without a batch axis, unless stated."""

    # The scales and offsets among which calibration chooses.
    CANDIDATES: ClassVar[list[tuple[float, float]]]

    def __init__(self, model: Reasoning) -> None:
        self._labels, self._columns = model.labels, model.columns()

    @abstractmethod
    def read(
        self, outputs: Outputs, matches: Matches, calibration: Calibration, options: Options
    ) -> Reading:
        """The parts of a reply that depend on the kind."""

    @abstractmethod
    def closest_calls(self, outputs: Outputs, matches: Matches) -> list[ClosestCall]:
        """For each label that lost."""

    @abstractmethod
    def probabilities(self, outputs: Outputs) -> Probabilities:
        """For `outputs` [N, ...]."""

    @abstractmethod
    def clearances(self, outputs: Outputs) -> Floats:
        """For `outputs` [N, ...], how far the similarities are from deciding otherwise."""

    @abstractmethod
    def evidence(self, outputs: Outputs) -> list[int]:
        """The ids of the prototypes that speak for the label."""

    @staticmethod
    @abstractmethod
    def word(reply: Reply, names: Names, most: int | None) -> Wording:
        """A reply's reasons in words. Rows beyond the `most` are summed up, where they can be."""
