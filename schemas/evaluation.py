"""What `protolens evaluate` reports."""

from pydantic import BaseModel, Field

from protolens.schemas.reply import ModelRef
from protolens.schemas.sidecar import EngineName, Precision


class ClassFigures(BaseModel):
    label: str
    count: int
    recall: float
    precision: float | None = Field(description="Null if the class is never predicted.")


class Confusion(BaseModel):
    truth: str
    predicted: str
    count: int


class Figures(BaseModel):
    count: int
    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    error_auroc: float | None = Field(description="How well a low probability finds errors.")
    classes: list[ClassFigures]
    confusions: list[Confusion]


class Evaluation(Figures):
    interval: tuple[float, float] = Field(description="95% interval of the accuracy.")
    model: ModelRef
    engine: EngineName
    precision: Precision
    split: str
    familiar: float = Field(description="Share of the images.")
    left_out: dict[str, int] = Field(description="Images that were not scored, by reason.")
