"""`run.json`, the record of a run."""

from typing import Final, Literal

from pydantic import Field

from protolens.schemas.architecture import Architecture
from protolens.schemas.base import Record
from protolens.schemas.narrator import NarratorRecord
from protolens.schemas.reasoning import Prototype, Reasoning
from protolens.schemas.recipe import Recipe
from protolens.schemas.review import Answer
from protolens.schemas.sidecar import Calibration, Levels, Split

RUN_FORMAT: Final = 2


class Entry(Record):
    path: str
    hash: str
    label: str
    split: Split
    copy_of: str | None = Field(default=None, description="Set on a duplicate, which is not used.")
    group: int | None = Field(default=None, description="Shared by photos that are related.")
    fold: int | None = Field(default=None, description="Set where the run is cross-validated.")
    signature: str | None = Field(default=None, description="Recognises a copy of the photo.")


class StageFigures(Record):
    """Measured in torch on the validation split."""

    stage: str
    accuracy: float
    prototypes: int
    fidelity: float | None = Field(default=None, description="Agreement with the soft tree.")
    path_length: float | None = None


class HeldOutFigures(Record):
    """Of the finished model in torch, on the validation photos or by cross-validation."""

    count: int
    accuracy: float
    interval: tuple[float, float]
    probe_accuracy: float = Field(description="Of the whole-photo probe, on the same photos.")
    widened: float = Field(description="Share of the photos that needed the wide look.")
    looks: float = Field(default=1, description="Mean number of the backbone's passes for a photo.")
    folds: int = Field(description="1 if the model itself was measured, on its validation photos.")
    calibration: Calibration
    answers: list[Answer] = Field(default=[], description="With that calibration's probabilities.")


class RunRecord(Reasoning):
    format_version: Literal[1, 2] = RUN_FORMAT
    recipe: Recipe
    architecture: Architecture | None = None
    data: str = Field(description="The folder that the manifest's paths started from.")
    manifest: list[Entry]
    levels: Levels | None = Field(default=None, description="Set if the photos are deep images.")
    stages: list[StageFigures]
    probe_accuracy: float = Field(description="A black-box linear probe on the same backbone.")
    held_out: HeldOutFigures | None = None
    never_predicted: list[str]
    banned: list[Prototype] = Field(default=[], description="Patches that `revise` has removed.")
    unused_id: int = Field(default=0, description="No earlier run had an id from this one on.")
    narrator: NarratorRecord | None = None

    def photos(self, split: Split) -> list[Entry]:
        return photos_in(self.manifest, split)


def photos_in(manifest: list[Entry], split: Split) -> list[Entry]:
    return [entry for entry in manifest if entry.split == split and not entry.copy_of]
