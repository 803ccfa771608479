"""What an owner tells training beside the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from protolens.data.found import some_of
from protolens.data.marking import Marking
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Prototype
from protolens.schemas.recipe import Recipe


@dataclass(frozen=True)
class Guidance:
    normal: str | None = None  # the label that means "nothing found"
    masks: Marking = field(default_factory=Marking)
    earlier_patches: Sequence[Prototype] = ()  # of the run that this one continues

    def check(self, recipe: Recipe, labels: list[str]) -> None:
        if self.normal is not None and self.normal not in labels:
            raise UserError(
                f"--normal names {self.normal!r}, and the classes are {some_of(labels)}."
            )
        if recipe.regions is None and (self.normal is not None or self.masks.files):
            raise UserError("--normal and --masks need a recipe with regions, such as the default.")
