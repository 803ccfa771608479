"""What `POST /predict` and `protolens predict` answer, and the options that shape it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from schemas.base import Record
from schemas.errors import ErrorReply
from schemas.reasoning import Box, Concepts, Grid, Kind, Prototype, Tree
from schemas.sidecar import EngineName, Measurement, Precision

HeatMap = list[list[float]]


def on_request(description: str) -> Any:
    """A field that is left out of the JSON unless an option asked for it."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class Options(Record):
    alternatives: int = Field(default=3, ge=0, le=100, description="Most other labels to list.")
    heatmaps: bool = Field(default=False, description="Add each match's similarity at every cell.")
    contrast: str | None = Field(default=None, description="A label: say why it was not chosen.")


class ModelRef(BaseModel):
    name: str
    kind: Kind
    version: str


class PrototypeRef(BaseModel):
    id: int
    name: str | None
    label: str
    patch: str | None = Field(description="Route of its picture; null in a bundle without any.")


class Match(BaseModel):
    prototype: PrototypeRef
    similarity: float
    box: Box = Field(description="[x0, y0, x1, y1] in pixels of the upright image as sent.")
    heatmap: HeatMap | None = on_request("Rows of cells that span the whole image.")


class Evidence(Match):
    weight: float
    contribution: float


class Step(Match):
    node: int
    threshold: float
    present: bool


class ConceptsExplanation(BaseModel):
    kind: Literal["concepts"] = "concepts"
    score: float
    rest: float = Field(description="Sum of the terms that are not listed.")
    evidence: list[Evidence]


class PathExplanation(BaseModel):
    kind: Literal["path"] = "path"
    leaf: int
    steps: list[Step]


class ConceptsContrast(ConceptsExplanation):
    """The other label's own score and terms."""

    label: str
    margin: float = Field(description="The label's score less this one.")


class PathContrast(BaseModel):
    kind: Literal["path"] = "path"
    label: str
    step: Step | None = Field(
        description="The last step whose other branch holds this label; null if none does."
    )


class Alternative(BaseModel):
    label: str
    probability: float


class ImageSize(BaseModel):
    width: int
    height: int


Explanation = Annotated[ConceptsExplanation | PathExplanation, Field(discriminator="kind")]
Contrast = Annotated[ConceptsContrast | PathContrast, Field(discriminator="kind")]


class Reply(BaseModel):
    model: ModelRef
    label: str
    probability: float
    familiar: bool = Field(description="False if the image is unlike the training photos.")
    alternatives: list[Alternative]
    image: ImageSize
    summary: str
    explanation: Explanation
    contrast: Contrast | None = on_request("Why the label named by `contrast` lost.")


class BatchReply(BaseModel):
    results: list[Reply | ErrorReply]


class ModelInfo(ModelRef):
    engine: EngineName
    precision: Precision
    backbone: str
    labels: list[str]
    accuracy: list[Measurement]


class ModelList(BaseModel):
    models: list[ModelInfo]


class ModelDetail(ModelInfo):
    """The global explanation."""

    grid: Grid
    prototypes: list[Prototype]
    decision: Annotated[Concepts | Tree, Field(discriminator="kind")]
