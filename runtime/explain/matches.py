"""What every kind of explanation is made of: a prototype, and where it matched best."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from protolens.runtime.boxes import cell_box
from protolens.runtime.bundle import patch_file
from protolens.runtime.engines import Outputs
from protolens.schemas.reasoning import Grid, Reasoning
from protolens.schemas.reply import ImageSize, PrototypeRef

# For each prototype id, its column in the outputs and how a reply refers to it.
PrototypeRefs = dict[int, tuple[int, PrototypeRef]]


def prototype_refs(model: Reasoning, name: str, pictures: bool) -> PrototypeRefs:
    refs = {}
    for column in model.columns().values():
        each = model.prototypes[column]
        patch = f"/models/{quote(name)}/{patch_file(each.id)}" if pictures else None
        refs[each.id] = (
            column,
            PrototypeRef(id=each.id, name=each.name, label=each.label, patch=patch),
        )
    return refs


@dataclass(frozen=True)
class Matches:
    outputs: Outputs
    prototypes: PrototypeRefs
    grid: Grid
    size: ImageSize
    heatmaps: bool

    def similarity(self, prototype: int) -> float:
        return float(self.outputs["similarities"][self.prototypes[prototype][0]])

    def fields(self, prototype: int) -> dict[str, Any]:
        """The fields of a `Match`."""
        column, ref = self.prototypes[prototype]
        cell = int(self.outputs["cells"][column])
        heatmap = None
        if self.heatmaps:
            cells = self.outputs["maps"][column].reshape(self.grid.side, self.grid.side)
            heatmap = cells.astype(float).round(3).tolist()
        return {
            "prototype": ref,
            "similarity": self.similarity(prototype),
            "box": cell_box(cell, self.grid, self.size.width, self.size.height),
            "heatmap": heatmap,
        }
