"""A reply's reasons, ready to show. The numbers in its texts are rounded, and add up."""

from typing import Literal

from pydantic import BaseModel, Field

from protolens.schemas.reasoning import Box

Emphasis = Literal["strong", "minor", "absent"]


class Bar(BaseModel):
    """In shares of its track."""

    start: float
    end: float
    tick: float | None = None


class Row(BaseModel):
    title: str
    value: str = ""
    detail: str = ""
    remark: str = Field(default="", description="Such as that it is the closest of 8 patches.")
    note: str = Field(default="", description="A caution, such as that it was a close call.")
    emphasis: Emphasis = "strong"
    bar: Bar | None = None
    section: str = Field(default="", description="A heading from this row on, such as a tree's.")


class Place(BaseModel):
    """A rectangle to draw on the photo, however many rows share it."""

    box: Box
    rows: list[int] = Field(description="Indices of the rows whose `box` it is.")
    label: str = Field(description="Their numbers, counted from one.")
    emphasis: Emphasis = Field(description="That of its strongest row.")
    whole: bool = Field(description="Whether it is the whole photo.")


class Table(BaseModel):
    heading: str
    rows: list[Row] = Field(description="One for each match, in the same order.")
    totals: list[Row] = Field(description="What the rows come to. The last is the result.")
    places: list[Place]
    seen: str = Field(description="What the model saw, and so what the places mean.")


class Wording(BaseModel):
    explanation: Table
    contrast: Table | None = Field(default=None, description="The other label's own matches.")
    why_not: str | None = Field(default=None, description="Why the other label lost.")
    parting: int | None = Field(default=None, description="Index of the row at which it lost.")
