"""`model.json`, the record of a bundle."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from protolens.schemas.base import Record
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.review import FittedRule, Limits, ReviewRule

BUNDLE_FORMAT: Final = 2
# Letters of any script, digits and a few marks: safe in a URL path, a header and a metric label.
NAME_PATTERN = r"^\w[\w .-]{0,99}$"

EngineName = Literal["cuda", "openvino", "onnxruntime"]
Precision = Literal["float32", "bfloat16", "int8"]
Split = Literal["train", "val", "test"]
# The values of a deep image, one of more than 8 bits, that become black and white.
Levels = tuple[float, float]
InnerPath = Annotated[str, Field(pattern=r"^([a-z]+/)?\w[\w.-]*$")]


class Preprocessing(Record):
    """The upright sRGB picture, resized whole to `size` x `size`. The graph normalises it."""

    size: PositiveInt
    resample: Literal["bicubic"] = "bicubic"
    levels: Levels | None = Field(
        default=None,
        description="The values of a deep image that become black and white. If null, each takes "
        "the smallest usual bit depth that holds its values.",
    )


class Promise(Limits):
    """Each limit holds with this confidence, for photos like the held-out ones."""

    confidence: float
    count: PositiveInt = Field(description="The held-out photos that the rules were fitted on.")
    split: Literal["val", "cross-validation"]
    rules: dict[Precision, FittedRule] = Field(description="No other precision is served.")


class Calibration(Record):
    """TesNet: softmax(scale x scores). Tree: product of sigmoid(scale x margin + offset)."""

    scale: PositiveFloat
    offset: float = 0.0
    familiar_above: float = Field(description="Least `familiarity` output of a familiar image.")
    promise: Promise | None = Field(
        default=None, description="If null, an answer needs review under a probability of 0.8."
    )

    def review_rule(self, precision: Precision | None) -> ReviewRule:
        if self.promise is None:
            return ReviewRule()
        return self.promise.rules.get(precision or "float32", self.promise.rules["float32"])


class Agreement(Record):
    """Shares of float32's answers that a lower precision kept."""

    count: PositiveInt
    labels: float
    confident_labels: float
    boxes: float
    cut_outs: float | None = Field(
        default=None,
        description="Share of its matches that `/match` gives again from `seen` alone.",
    )


class Measurement(Record):
    precision: Precision
    engine: EngineName | Literal["torch"] = Field(description="Cross-validation runs in torch.")
    cpu: str
    accuracy: float | None = Field(description="Null if every image had been trained on.")
    split: Split | Literal["cross-validation", "given"] = Field(
        description="What the accuracy was measured on. `given` means photos given to `verify`."
    )
    count: NonNegativeInt
    interval: tuple[float, float] | None = Field(
        default=None, description="95% interval of the accuracy, which allows for related photos."
    )
    agreement: Agreement | None = None
    passed: bool = True


class Sidecar(Reasoning):
    # Defaults are left out of `version`, so this one stays what format 1's hashes were made with.
    format_version: Literal[1, 2] = 1
    name: str = Field(pattern=NAME_PATTERN)
    version: str = Field(description="Hash of all but the name and the measurements.")
    backbone: str
    preprocessing: Preprocessing
    calibration: Calibration
    files: dict[InnerPath, str] = Field(description="SHA-256 of every other file in the bundle.")
    accuracy: list[Measurement]

    def keeping_its_promise(self) -> Self:
        """With every precision that the promise was not fitted in marked as not passed."""
        if (promise := self.calibration.promise) is None:
            return self
        accuracy = [
            each if each.precision in promise.rules else each.model_copy(update={"passed": False})
            for each in self.accuracy
        ]
        return self.model_copy(update={"accuracy": accuracy})
