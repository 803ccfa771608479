"""When a person should look at an answer, and what is asked of the answers that nobody looks at."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field

from protolens.schemas.base import Record
from protolens.schemas.errors import UserError

Share = Annotated[float, Field(gt=0, lt=1)]


class Answer(Record):
    """What a model said of a labelled photo that it was not trained on."""

    truth: str
    label: str
    probability: float
    familiar: bool
    group: int | None = None


class ReviewRule(Record):
    """An answer needs review if its photo is unfamiliar, or its probability is under a limit."""

    below: float = Field(default=0.8, description="The limit for every label.")
    by_label: dict[str, float] = Field(default={}, description="Further limits, for some labels.")

    def limit(self, label: str) -> float:
        return max(self.below, self.by_label.get(label, 0.0))

    def asks(self, label: str, probability: float, familiar: bool) -> bool:
        return not familiar or probability < self.limit(label)


class Limits(Record):
    """`--max-error` and `--max-miss`."""

    max_error: Share | None = Field(default=None, description="Among the unreviewed answers.")
    max_miss: dict[str, Share] = Field(
        default={}, description="The share of other classes' photos that pass as each label."
    )

    @classmethod
    def given(cls, max_error: float | None, max_miss: Mapping[str, float]) -> Self:
        for flag, share in [("error", max_error), *(("miss", each) for each in max_miss.values())]:
            if share is not None and not 0 < share < 1:
                raise UserError(
                    f"--max-{flag} takes a share between 0 and 1, such as 0.05, and not {share:g}."
                )
        return cls(max_error=max_error, max_miss=dict(max_miss))

    def __bool__(self) -> bool:
        return self.max_error is not None or bool(self.max_miss)


class FittedRule(ReviewRule):
    reviewed: float = Field(description="The share of the held-out photos that it sent to review.")
