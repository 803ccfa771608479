"""What every kind of explanation is made of: a prototype, and where it matched best."""

import math
from typing import Any
from urllib.parse import quote

import numpy as np

from protolens.runtime.boxes import cell_box, percentile_box, seen_box
from protolens.runtime.bundle import patch_file
from protolens.runtime.engines import Outputs
from protolens.schemas.reasoning import Box, Reasoning
from protolens.schemas.reply import HeatMap, ImageSize, PrototypeRef

# For each prototype id, its column in the outputs and how a reply refers to it.
PrototypeRefs = dict[int, tuple[int, PrototypeRef]]


def prototype_refs(model: Reasoning, name: str, pictures: bool) -> PrototypeRefs:
    refs = {}
    for column in model.columns().values():
        each = model.prototypes[column]
        patch = f"/models/{quote(name)}/{patch_file(each.id)}" if pictures else None
        suggested = None if each.name else each.suggested_name
        ref = PrototypeRef(
            id=each.id, name=each.name, suggested_name=suggested, label=each.label, patch=patch
        )
        refs[each.id] = column, ref
    return refs


class Matches:
    """One image's. A model without regions has a single one, which is the whole image."""

    def __init__(
        self,
        model: Reasoning,
        outputs: Outputs,
        prototypes: PrototypeRefs,
        size: ImageSize,
        heatmaps: bool,
    ) -> None:
        self._model, self._outputs, self._prototypes = model, outputs, prototypes
        self._size, self._heatmaps = (size.width, size.height), heatmaps
        self.looked_at: list[Box] = [(0, 0, *self._size)]
        if model.regions:
            corners, canvas = outputs["regions"][: outputs["looks"]].tolist(), model.regions.canvas
            self.looked_at = [seen_box(each, canvas, *self._size) for each in corners]

    def similarity(self, prototype: int) -> float:
        return float(self._outputs["similarities"][self._prototypes[prototype][0]])

    def fields(self, prototype: int) -> dict[str, Any]:
        """The fields of a `Match`."""
        column, ref = self._prototypes[prototype]
        grid = self._model.grid
        region, cell = divmod(int(self._outputs["cells"][column]), grid.side**2)
        left, top, right, bottom = seen = self.looked_at[region]
        x0, y0, x1, y1 = (
            percentile_box(self._outputs["maps"][column], *self._size)
            if grid.percentile_boxes
            else cell_box(cell, grid, right - left, bottom - top)
        )
        return {
            "prototype": ref,
            "similarity": self.similarity(prototype),
            "box": (left + x0, top + y0, left + x1, top + y1),
            "seen": seen,
            "heatmap": self._heatmap(column) if self._heatmaps else None,
        }

    def _heatmap(self, column: int) -> HeatMap:
        values, regions = self._outputs["maps"][column], self._model.regions
        if regions:
            looked = len(self.looked_at)
            values = paint(values[:looked], self._outputs["regions"][:looked] / regions.canvas)
        return values.reshape(math.isqrt(values.size), -1).astype(float).round(3).tolist()


def paint(values: np.ndarray, regions: np.ndarray, side: int = 16) -> np.ndarray:
    """[side, side]: each cell has the best of `values` [R] among the `regions` [R, 4] that hold it.

    Regions are in shares of the image. What was never looked at is 0, or below all of `values`.
    """
    centres = (np.arange(side) + 0.5) / side
    across, down = (
        (regions[:, axis, None] <= centres) & (centres < regions[:, axis + 2, None])
        for axis in (0, 1)
    )
    unseen = min(0.0, float(values.min()) - 0.01)
    return np.where(down[:, :, None] & across[:, None], values[:, None, None], unseen).max(0)
