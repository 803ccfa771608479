"""A reply's reasons, ready to show. The numbers in its texts are rounded, and add up."""

from typing import Literal

from pydantic import BaseModel, Field

from protolens.schemas.reasoning import Box

# Only a place can be a "turn": it holds the row at which another label lost.
Emphasis = Literal["strong", "minor", "absent", "turn"]


class Bar(BaseModel):
    """In shares of its track."""

    start: float
    end: float
    tick: float | None = None


class Row(BaseModel):
    number: str = Field(default="", description='Such as "3", or "B3" in a forest\'s tree B.')
    title: str
    value: str = ""
    detail: str = ""
    remark: str = Field(default="", description="Such as that it is the closest of 8 patches.")
    note: str = Field(default="", description="A caution, such as that it was a close call.")
    emphasis: Emphasis = "strong"
    bar: Bar | None = None
    turn: str = Field(default="", description="Set on the question at which the other label lost.")
    section: str = Field(default="", description="A heading that rows share, such as a tree's.")
    folded: bool = Field(default=False, description="Whether to show it only on request.")


class Place(BaseModel):
    """A rectangle to draw on the photo, however many rows share it."""

    box: Box
    rows: list[int] = Field(description="Indices of the rows whose `box` it is.")
    label: str = Field(description="The numbers of those that are not folded.")
    emphasis: Emphasis = Field(description="That of its strongest row.")
    whole: bool = Field(description="Whether it is the whole photo.")
    folded: bool = Field(default=False, description="Whether to draw it only on request.")


class Table(BaseModel):
    heading: str
    rows: list[Row] = Field(description="One for each match, in the same order.")
    totals: list[Row] = Field(description="What the rows come to. The last is the result.")
    places: list[Place]
    legend: dict[Emphasis, str] = Field(description="What each kind of place holds.")
    seen: str = Field(description="What the model saw, and so what the places mean.")


class Wording(BaseModel):
    summary: str = Field(description="The reply's, in plainer words where there are any.")
    caution: str | None = Field(default=None, description="Why the answer needs review.")
    explanation: Table
    contrast: Table | None = Field(default=None, description="The other label's own matches.")
    why_not: str | None = Field(default=None, description="Why the other label lost.")
