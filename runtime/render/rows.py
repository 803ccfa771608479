"""What the picture says of each match: its words, and its bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from protolens.runtime.render.canvas import Emphasis
from protolens.runtime.render.fonts import legible
from protolens.schemas.reply import ConceptsExplanation, Match, PathExplanation, PrototypeRef, Reply

# Ten equal boxes would hide the photo, so only TesNet's strongest terms stand out.
_LEADING = 3


@dataclass(frozen=True)
class Bar:
    """In shares of its track."""

    start: float
    end: float
    tick: float | None = None


@dataclass(frozen=True)
class Row:
    title: list[str]
    detail: str
    value: str
    bar: Bar | None
    emphasis: Emphasis = "strong"
    match: Match | None = None


class Names:
    """Users' names as they can be drawn. A class's id is its index among the labels."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels

    def label(self, label: str) -> str:
        return legible(label, f"class {self._labels.index(label)}")

    def prototype(self, prototype: PrototypeRef) -> list[str]:
        if name := legible(prototype.name or "", ""):
            return [name]
        return [f"Patch {prototype.id} of ", self.label(prototype.label)]


def concept_rows(why: ConceptsExplanation, names: Names) -> list[Row]:
    """Each bar starts where the last one ended, so together they reach the score."""
    sums = [0.0, *accumulate(each.contribution for each in why.evidence), why.score]
    low, span = min(sums), max(sums) - min(sums) or 1.0

    def bar(start: float, end: float) -> Bar:
        return Bar((start - low) / span, (end - low) / span)

    rows = [
        Row(
            names.prototype(each.prototype),
            f"similarity {each.similarity:.2f} x weight {each.weight:.2f}",
            f"{each.contribution:+.2f}",
            bar(sums[index], sums[index + 1]),
            "strong" if index < _LEADING else "minor",
            each,
        )
        for index, each in enumerate(why.evidence)
    ]
    if why.rest:
        rows.append(Row(["All other patches"], "", f"{why.rest:+.2f}", bar(*sums[-2:]), "minor"))
    return [*rows, Row(["Score"], "", f"{why.score:.2f}", bar(0, why.score))]


def path_rows(why: PathExplanation, label: str, names: Names) -> list[Row]:
    """Each bar is a similarity, and its tick the threshold."""
    values = [value for step in why.steps for value in (step.similarity, step.threshold)]
    low, high = min(0.0, *values), max(1.0, *values)
    rows = [
        Row(
            names.prototype(step.prototype),
            f"similarity {step.similarity:.2f}, {'over' if step.present else 'not over'} "
            f"{step.threshold:.2f}",
            "present" if step.present else "absent",
            Bar(0, (step.similarity - low) / (high - low), (step.threshold - low) / (high - low)),
            "strong" if step.present else "absent",
            step,
        )
        for step in why.steps
    ]
    return [*rows, Row(["These answers lead to ", names.label(label)], "", "", None)]


def contrast_line(reply: Reply, names: Names) -> list[str]:
    if (contrast := reply.contrast) is None or contrast.label == reply.label:
        return []
    if contrast.kind == "concepts":
        cause = f"it scored {contrast.score:.2f}, which is {contrast.margin:.2f} less."
    elif contrast.step is None:
        cause = "no branch of the tree leads to it."
    else:
        assert reply.explanation.kind == "path"
        number = reply.explanation.steps.index(contrast.step) + 1
        cause = f"it needed {'absent' if contrast.step.present else 'present'} at step {number}."
    return ["Not ", names.label(contrast.label), f": {cause}"]
