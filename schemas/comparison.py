"""What `protolens compare` reports."""

from typing import Literal

from pydantic import BaseModel, Field

from protolens.schemas.evaluation import Evaluation
from protolens.schemas.reply import Reply

Verdict = Literal["better", "worse", "no clear difference"]


class Change(BaseModel):
    fixed: int = Field(description="Photos that only the new model has right.")
    broken: int = Field(description="Photos that only the old model has right.")
    p_value: float = Field(description="The chance of so uneven a split between equal models.")
    verdict: Verdict


class ClassChange(Change):
    """Its `p_value` is multiplied by the number of classes, since each of them is tested."""

    label: str
    count: int
    old_recall: float
    new_recall: float


class Flip(BaseModel):
    file: str
    truth: str
    change: Literal["broken", "fixed", "still wrong"]
    old: Reply
    new: Reply


class Comparison(Change):
    passed: bool = Field(description="Whether the new model may be released.")
    old: Evaluation
    new: Evaluation
    classes: list[ClassChange]
    flipped: list[Flip] = Field(description="The photos whose label changed, the broken first.")
