"""What `POST /predict` and `protolens predict` answer, and the options that shape it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from protolens.schemas.base import Record
from protolens.schemas.errors import ErrorReply
from protolens.schemas.reasoning import Box, Decision, Grid, Kind, Prototype, Regions
from protolens.schemas.sidecar import EngineName, Measurement, Precision
from protolens.schemas.wording import Wording

HeatMap = list[list[float]]


def on_request(description: str) -> Any:
    """A field that is left out of the JSON unless it applies, or an option asked for it."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class Options(Record):
    alternatives: int = Field(default=3, ge=0, le=100, description="Most other labels to list.")
    heatmaps: bool = Field(default=False, description="Add each match's similarity at every cell.")
    contrast: str | None = Field(default=None, description="A label: say why it was not chosen.")
    sentence: bool = Field(default=False, description="Add a generated sentence. It can be wrong.")
    wording: bool = Field(default=False, description="Add the reasons as rows, ready to show.")


class ModelRef(BaseModel):
    name: str
    kind: Kind
    version: str
    engine: EngineName | None = Field(default=None, description="The library that computed it.")
    precision: Precision | None = Field(default=None, description="That of the backbone.")


class PrototypeRef(BaseModel):
    id: int
    name: str | None
    suggested_name: str | None = on_request(
        "If it has no name and the model has a sentence generator. Model-written: it can be wrong."
    )
    label: str
    patch: str | None = Field(description="Route of its picture; null in a bundle without any.")


class Match(BaseModel):
    prototype: PrototypeRef
    similarity: float
    box: Box = Field(description="[x0, y0, x1, y1] in pixels of the upright image as sent.")
    seen: Box = Field(description="It holds `box`. No pixel outside it affected the similarity.")
    heatmap: HeatMap | None = on_request("Rows of cells that span the whole image.")


class Evidence(Match):
    weight: float
    contribution: float


class Step(Match):
    node: int
    threshold: float
    present: bool
    patches: int = Field(default=1, description="How many the question holds. This came closest.")


class ConceptsExplanation(BaseModel):
    kind: Literal["concepts"] = "concepts"
    score: float
    rest: float = Field(description="Sum of the terms that are not listed.")
    evidence: list[Evidence]

    @property
    def matches(self) -> Sequence[Match]:
        return self.evidence


class PathExplanation(BaseModel):
    kind: Literal["path"] = "path"
    leaf: int
    steps: list[Step]

    @property
    def matches(self) -> Sequence[Match]:
        return self.steps


class Vote(BaseModel):
    label: str
    vote: float = Field(description="From 0 to 1. It falls with each step near its threshold.")
    leaf: int
    steps: list[Step]


class ForestExplanation(BaseModel):
    kind: Literal["forest"] = "forest"
    score: float = Field(description="Sum of the votes for the label. No other label has more.")
    trees: list[Vote]

    @property
    def matches(self) -> Sequence[Match]:
        return [step for tree in self.trees for step in tree.steps]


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


class ForestContrast(BaseModel):
    kind: Literal["forest"] = "forest"
    label: str
    score: float = Field(description="Sum of the votes for this label.")
    steps: list[Step | None] = Field(description="For each tree, where the way to it parted.")


class ClosestCall(BaseModel):
    """How near a photo in which nothing was found came to another label."""

    label: str
    shortfall: float = Field(description="Of TesNet's score, or of a question's similarity.")
    match: Match


class Phrase(BaseModel):
    text: str = Field(description="As it stands in `sentence`.")
    box: Box = Field(description="The region that supports it: one of `looked_at`.")
    prototype: PrototypeRef = Field(description="The explanation's best match in that region.")


class Alternative(BaseModel):
    label: str
    probability: float


class ImageSize(BaseModel):
    width: int
    height: int


Explanation = Annotated[
    ConceptsExplanation | PathExplanation | ForestExplanation, Field(discriminator="kind")
]
Contrast = Annotated[ConceptsContrast | PathContrast | ForestContrast, Field(discriminator="kind")]


class Reply(BaseModel):
    model: ModelRef
    label: str
    probability: float
    familiar: bool = Field(description="False if the image is unlike the training photos.")
    review: bool = Field(default=False, description="Whether a person should look at the photo.")
    alternatives: list[Alternative]
    image: ImageSize
    looked_at: list[Box] = Field(
        default=[], description="Every region that was compared, whether or not a match shows it."
    )
    summary: str
    explanation: Explanation
    closest_calls: list[ClosestCall] | None = on_request(
        "If the label is the model's normal class: one for each other label, the nearest first."
    )
    contrast: Contrast | None = on_request("Why the label named by `contrast` lost.")
    phrases: list[Phrase] | None = on_request(
        "The phrases of `sentence` in order, each with its evidence, if the model has regions."
    )
    sentence: str | None = on_request(
        "Generated by a language model. Unlike `summary` and `explanation`, it can be wrong."
    )
    wording: Wording | None = on_request("`explanation` and `contrast` in words.")


class Likeness(BaseModel):
    """How much a picture, taken as one region, looks like a prototype."""

    prototype: PrototypeRef
    similarity: float


class Likenesses(BaseModel):
    matches: list[Likeness] = Field(description="The closest first.")


class BatchReply(BaseModel):
    results: list[Reply | ErrorReply]


class ModelInfo(ModelRef):
    engine: EngineName
    precision: Precision
    backbone: str
    labels: list[str]
    accuracy: list[Measurement]
    sentences: bool = Field(description="Whether it has a generator, which `sentence` needs.")


class ModelList(BaseModel):
    models: list[ModelInfo]
    feedback: bool = Field(default=False, description="Whether the server keeps photos to label.")


class ModelDetail(ModelInfo):
    """The global explanation."""

    regions: Regions | None
    grid: Grid
    prototypes: list[Prototype]
    decision: Decision
    normal: str | None = Field(default=None, description='The label for "nothing found", if any.')
