"""What `protolens evaluate` reports."""

from pydantic import BaseModel, Field

from protolens.schemas.reply import ModelRef
from protolens.schemas.sidecar import EngineName, Precision, Promise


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


class ErrorTrade(BaseModel):
    below: float = Field(description="The probability under which an answer needs review.")
    reviewed: float = Field(description="Share of the photos, the unfamiliar ones included.")
    error: float | None = Field(description="Among the other answers; null if there are none.")


class MissTrade(BaseModel):
    below: float
    missed: float | None = Field(description="Share of other classes' photos that pass as it.")
    false_alarms: float | None = Field(description="Share of its own photos that do not pass.")


class MissTrades(MissTrade):
    """For one label. A photo passes as it if it gets that label and needs no review."""

    label: str
    trade: list[MissTrade] = Field(description="What other limits would give.")


class ReviewFigures(ErrorTrade):
    interval: tuple[float, float] | None = Field(description="95% interval of `error`.")
    trade: list[ErrorTrade] = Field(description="What other limits would give.")
    misses: list[MissTrades]


class Evaluation(Figures):
    interval: tuple[float, float] = Field(description="95% interval of the accuracy.")
    model: ModelRef
    engine: EngineName
    precision: Precision
    split: str
    familiar: float = Field(description="Share of the images.")
    left_out: dict[str, int] = Field(description="Images that were not scored, by reason.")
    review: ReviewFigures
    promise: Promise | None = Field(description="What the bundle was exported to keep.")
