"""A reply's reasons, ready to show. The numbers in its texts are rounded, and add up."""

from typing import Literal

from pydantic import BaseModel, Field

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
    note: str = Field(default="", description="A caution, such as that it was a close call.")
    emphasis: Emphasis = "strong"
    bar: Bar | None = None


class Table(BaseModel):
    heading: str
    rows: list[Row] = Field(description="One for each match, in the same order.")
    totals: list[Row] = Field(description="What the rows come to. The last is the result.")


class Wording(BaseModel):
    explanation: Table
    contrast: Table | None = Field(default=None, description="The other label's own matches.")
    why_not: str | None = Field(default=None, description="Why the other label lost.")
    parting: int | None = Field(default=None, description="Index of the row at which it lost.")
