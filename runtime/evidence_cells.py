"""Where an explanation's prototypes matched, as the sentence generator is told it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protolens.schemas.reasoning import Reasoning, Tree


class EvidenceCells:
    """Training and serving both use it, so the generator meets in service what it was taught."""

    def __init__(self, model: Reasoning) -> None:
        self._cells = model.grid.side**2
        self._decision = model.decision
        self._column = {prototype.id: index for index, prototype in enumerate(model.prototypes)}

    def shares(self, outputs: Mapping[str, Any]) -> NDArray[np.float32]:
        """[U], summing to 1: each cell's share of the matches that speak for one image's label."""
        if isinstance(self._decision, Tree):
            path, nodes = outputs["path"], self._decision.nodes
            # A path of absences has only its closest matches to show.
            steps = np.flatnonzero(path > 0 if (path > 0).any() else path)
            prototypes = [nodes[step].prototype for step in steps]
        else:
            terms = self._decision.terms[outputs["label"]]
            least = max((term.weight for term in terms), default=0) / 10
            prototypes = [term.prototype for term in terms if term.weight >= least]
        cells = outputs["cells"][[self._column[prototype] for prototype in prototypes]]
        return (np.bincount(cells, minlength=self._cells) / max(len(cells), 1)).astype(np.float32)
