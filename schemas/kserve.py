"""The bodies of KServe's V1 protocol."""

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from protolens.schemas.errors import ErrorReply
from protolens.schemas.reply import Alternative, Reply

_NAMES = ("image", "image_bytes", "data")


class Instance(BaseModel):
    b64: str = Field(
        description="The image file, in base64. It may also stand under `image`, `image_bytes` or "
        "`data`, as a string or as an object like this one.",
        validation_alias=AliasChoices("b64", *(AliasPath(name, "b64") for name in _NAMES), *_NAMES),
    )


class Instances(BaseModel):
    instances: list[Instance] = Field(min_length=1, fail_fast=True)


class Prediction(BaseModel):
    label: str
    probability: float
    familiar: bool
    review: bool
    alternatives: list[Alternative]


class Predictions(BaseModel):
    predictions: list[Prediction | ErrorReply]


class Explanations(BaseModel):
    explanations: list[Reply | ErrorReply]


class ModelNames(BaseModel):
    models: list[str]


class Readiness(BaseModel):
    name: str
    ready: bool
