"""The bodies of the Open Inference Protocol, which KServe calls V2."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

OutputName = Literal["label", "probability", "familiar", "reply", "review"]
DATATYPES: dict[OutputName, str] = {
    "label": "BYTES",
    "probability": "FP64",
    "familiar": "BOOL",
    "reply": "BYTES",
    "review": "BOOL",
}


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class Input(BaseModel):
    name: str
    datatype: Literal["BYTES"]
    shape: Annotated[list[int], Field(max_length=4, fail_fast=True)]
    parameters: InputParameters | None = None
    data: Annotated[list[str | list[str]], Field(fail_fast=True)] | None = Field(
        default=None, description="Image files in base64, unless they follow the JSON as binary."
    )


class RequestedOutput(BaseModel):
    name: OutputName


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] | None = Field(default=None, description="Options of `/predict`.")
    inputs: Annotated[list[Input], Field(min_length=1, max_length=1, fail_fast=True)]
    outputs: Annotated[list[RequestedOutput], Field(fail_fast=True)] | None = None


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class Output(Tensor):
    data: list[str] | list[bool] | list[float]


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str
    outputs: list[Output]


class InferenceError(BaseModel):
    error: str
    code: str


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]
