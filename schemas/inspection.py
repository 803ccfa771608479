"""What `protolens inspect` reports."""

from pydantic import BaseModel, Field

from protolens.schemas.sidecar import Levels


class SplitCounts(BaseModel):
    train: int
    val: int
    test: int


class LeftOutFile(BaseModel):
    file: str
    reason: str


class Inspection(BaseModel):
    layout: str = Field(description="How the labels and splits were found.")
    classes: dict[str, SplitCounts]
    held_out: bool = Field(description="Whether Protolens chose the validation photos.")
    groups: list[list[str]] = Field(description="Photos known to be related, without a backbone.")
    levels: Levels | None = Field(description="The range of the deep images, if there are any.")
    left_out: list[LeftOutFile]
    notes: list[str] = Field(description="Remarks, and `left_out` in short.")
