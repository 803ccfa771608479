"""What the `audit` commands are told, and what they write as JSON."""

from typing import Annotated, Literal

from pydantic import Field

from protolens.schemas.base import Record


class Settings(Record):
    effort: Annotated[float, Field(gt=0, le=100)] = Field(
        default=1, description="Scales every budget."
    )
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    fill: Literal["blur", "constant", "noise"] = Field(default="blur", description="For the mask.")
    objective: Literal["ssr", "sdr"] = Field(default="ssr", description="For FIDO.")


class Budget(Record):
    """Model passes, one for each image in a batch."""

    forward: int = 0
    gradient: int = Field(default=0, description="Forward and backward.")
    head: int = Field(default=0, description="Forward and backward, without the backbone.")

    @property
    def total(self) -> int:
        return self.forward + self.gradient


class TargetRef(Record):
    kind: Literal["class", "prototype", "unit"]
    name: str = Field(description="The label, the prototype's id or the unit's number.")


class MapRecord(Record):
    method: str
    additive: bool = Field(description="Whether the map's sum is a share of the score.")
    passes: Budget
    seconds: float
    findings: dict[str, float]
    caution: str | None


class Attributions(Record):
    """`NAME.json`, or `all.json`."""

    width: int
    height: int
    predicted: str
    target: TargetRef
    score: float
    settings: Settings
    precision: str
    maps: list[MapRecord]
    refused: dict[str, str]


class Estimate(Record):
    """A mean with its 95% interval, which a single value does not have."""

    mean: float
    low: float | None
    high: float | None
    count: int


class MethodScores(Record):
    method: str
    faithfulness: Estimate = Field(description="Insertion less deletion. It orders the methods.")
    over_random: Estimate = Field(description="Faithfulness less `random`'s on the same photo.")
    gains: list[float] = Field(default=[], description="The same for each photo.")
    deletion: Estimate = Field(description="Low is good.")
    insertion: Estimate
    pointing: Estimate | None
    stability: Estimate | None = Field(description="Rank correlation with the map under noise.")
    randomised: Estimate | None = Field(description="The same with shuffled weights. Low is good.")
    passes: Estimate
    seconds: Estimate
    cpu_seconds: Estimate
    cautions: int = Field(description="Maps that came with a caution.")


class PrototypeScores(Record):
    photos: int
    classes: int
    consistency: Estimate | None
    stability: Estimate | None
    purity: Estimate | None
    distinctiveness: Estimate | None
    location_change: Estimate = Field(description="PLC of the misalignment test.")
    activation_change: Estimate = Field(description="PAC.")
    rank_change: Estimate = Field(description="PRC.")
    accuracy_change: Estimate = Field(description="AC.")


class OutsideChange(Record):
    similarity_change: Estimate = Field(description="The largest in a kept box. It must be 0.")
    box_dropped: Estimate = Field(description="Share of photos that stop looking at a kept box.")
    label_changed: Estimate


class OutsideChanges(Record):
    """What happens when sealed boxes are kept, and the rest of the photo is changed."""

    grey: OutsideChange = Field(description="All boxes are kept, and the rest turns grey.")
    aimed: OutsideChange = Field(description="The rest gets noise that is aimed at the chooser.")
    aimed_at_one: OutsideChange = Field(description="The same, keeping only the best match's box.")


class Scorecard(Record):
    """`score.json`."""

    kind: str
    backbone: str
    split: str
    photos: list[str]
    settings: Settings
    precision: str
    methods: list[MethodScores] = Field(description="The most faithful first.")
    refused: dict[str, str]
    prototypes: PrototypeScores
    outside: OutsideChanges | None = Field(default=None, description="Null without regions.")
    notes: list[str]


class ConceptTest(Record):
    label: str
    concept: str
    score: float = Field(description="TCAV: the share of photos whose score the concept raises.")
    random_score: float = Field(description="The mean of the same for random sets.")
    alignment: float = Field(description="The mean cosine of gradient and concept direction.")
    p_value: float = Field(description="Against random sets, corrected for the number of tests.")
    significant: bool
    separability: float = Field(description="Cross-validated AUROC of the concept's direction.")
    photos: int


class ConceptTests(Record):
    """`tcav.json`."""

    random_sets: int
    tests: list[ConceptTest]


class Detector(Record):
    id: int
    concept: str | None = Field(description="The best concept, if its IoU is over 0.04.")
    iou: float
    ious: dict[str, float]


class Dissection(Record):
    """`dissection.json`."""

    photos: int
    units: list[Detector]
    prototypes: list[Detector]


class Dream(Record):
    """`dream.json`."""

    target: TargetRef
    start_score: float
    score: float
    predicted: str
    passes: Budget
