"""Where an explanation's prototypes matched, as the sentence generator is told it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from protolens.runtime.explain.kinds import reader_for
from protolens.schemas.reasoning import Reasoning


class EvidenceCells:
    """Training and serving both use it, so the generator meets in service what it was taught."""

    def __init__(self, model: Reasoning) -> None:
        self._cells = model.cell_count
        self._reader, self._columns = reader_for(model), model.columns()

    def prototypes(self, outputs: dict[str, NDArray[Any]]) -> list[int]:
        """The ids of those that speak for one image's label."""
        return self._reader.evidence(outputs)

    def shares(self, outputs: dict[str, NDArray[Any]]) -> NDArray[np.float32]:
        """[U], summing to 1: each cell's share of the matches that speak for one image's label."""
        cells = outputs["cells"][[self._columns[each] for each in self.prototypes(outputs)]]
        return (np.bincount(cells, minlength=self._cells) / max(len(cells), 1)).astype(np.float32)
