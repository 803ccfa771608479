"""The bodies of KServe's V1 protocol."""

from pydantic import Base64Bytes, BaseModel, Field

from protolens.schemas.errors import ErrorReply
from protolens.schemas.reply import Alternative, Reply


class Instance(BaseModel):
    b64: Base64Bytes = Field(description="The image file, in base64.")


class Instances(BaseModel):
    instances: list[Instance] = Field(min_length=1)


class Prediction(BaseModel):
    label: str
    probability: float
    familiar: bool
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
