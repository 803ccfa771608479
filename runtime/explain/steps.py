"""A tree's questions and answers, in words."""

from protolens.runtime.explain.wording import Names, counted, describe, told_apart
from protolens.schemas.reply import Step
from protolens.schemas.wording import Bar, Emphasis, Row

MEANINGS: dict[Emphasis, str] = {
    "strong": "got a yes",
    "absent": "came closest, and still got a no",
    "turn": "decided against the other label",
}
# A similarity this near to its threshold is marked as a close call.
_CLOSE = 0.02
_ANSWERS = {True: "yes", False: "no"}


def deciding(steps: list[Step]) -> int:
    """The index of the last yes, which is the most specific, or else of the nearest miss."""
    found = [index for index, step in enumerate(steps) if step.present]
    return found[-1] if found else min(range(len(steps)), key=lambda at: _margin(steps[at]))


def summary(label: str, steps: list[Step]) -> str:
    best, last = steps[deciding(steps)], steps[-1]
    if not best.present:
        return (
            f"{label}, only by elimination: no part that was seen is enough like any patch "
            "that the tree asked about."
        )
    because = f"{label}, because a part of the image looks like {describe(best.prototype)}"
    if not last.present:
        because += (
            ", though not closely enough for a stricter question"
            if last.prototype.id == best.prototype.id
            else f" and no part that was seen is enough like {describe(last.prototype)}"
        )
    close = sum(_margin(step) < _CLOSE for step in steps)
    caveat = f", with {counted(close, 'close call')}" if close else ""
    return f"{because}. The tree asked {counted(len(steps), 'question')}{caveat}."


def format_1_summary(label: str, steps: list[Step]) -> str:
    found = [describe(step.prototype) for step in steps if step.present]
    missing = [describe(step.prototype) for step in steps if not step.present]
    clauses = [f"a part like {found[-1]}"] if found else []
    clauses += [f"nothing like {missing[-1]}"] if missing else []
    earlier = len(steps) - len(clauses)
    after = f", after {counted(earlier, 'broader question')}" if earlier else ""
    return f"{label}, because the image has {' and '.join(clauses)}{after}."


def step_rows(steps: list[Step], names: Names, tree: str = "") -> list[Row]:
    """Each bar is a similarity, and its tick the threshold. `tree` is its letter in a forest."""
    values = [value for step in steps for value in (step.similarity, step.threshold)]
    low, span = min(0.0, *values), max(1.0, *values) - min(0.0, *values)
    rows, asked = [], dict[int, tuple[str, Step]]()
    for index, step in enumerate(steps, 1):
        number, (title, which) = f"{tree}{index}", names.prototype(step.prototype)
        remarks = [which, f"the closest of {step.patches} patches" if step.patches > 1 else ""]
        if earlier := asked.get(step.prototype.id):
            remarks[1] = _repeat(*earlier, step)
        asked[step.prototype.id] = number, step
        bar = Bar(start=0, end=(step.similarity - low) / span, tick=(step.threshold - low) / span)
        row = Row(
            number=number,
            title=title,
            value=_ANSWERS[step.present],
            detail=_comparison(step),
            remark=", ".join(filter(None, remarks)),
            note="close call" if _margin(step) < _CLOSE else "",
            emphasis="strong" if step.present else "absent",
            bar=bar,
        )
        rows.append(row)
    return rows


def mark_turn(rows: list[Row], steps: list[Step], turn: Step, other: str) -> str:
    """Marks the row of the step at which the way to `other` parts, and says why that label lost."""
    row, needed = rows[[step.node for step in steps].index(turn.node)], _ANSWERS[not turn.present]
    row.turn = f"{other} needed a {needed} here"
    return (
        f"The way to it needs a {needed} at step {row.number}. "
        f"The answer was {row.value}{row.note and f', in a {row.note}'}: {row.detail}."
    )


def _margin(step: Step) -> float:
    return abs(step.similarity - step.threshold)


def _repeat(number: str, earlier: Step, step: Step) -> str:
    if step.threshold > earlier.threshold:
        return f"the question of step {number} again, now asking for more"
    return f"a second chance at the question of step {number}, now asking for less"


def _comparison(step: Step) -> str:
    similarity, threshold = told_apart(step.similarity, step.threshold)
    if similarity == threshold:
        return f"similarity {similarity:f}, exactly on the line"
    return (
        f"similarity {similarity:f}, {'over' if step.present else 'under'} the {threshold:f} needed"
    )
