"""TesNet's sum, in words."""

from itertools import accumulate

from protolens.runtime.explain.places import placed_table
from protolens.runtime.explain.wording import Names, describe, shown, told_apart
from protolens.schemas.reply import ClosestCall, ConceptsContrast, ConceptsExplanation, Reply
from protolens.schemas.wording import Bar, Emphasis, Row, Table, Wording

LISTED_TERMS = 10
# Ten equal boxes would hide the photo, so only the largest terms stand out.
_LEADING = 3
_MEANINGS: dict[Emphasis, str] = {
    "strong": "has one of the three matches that add the most",
    "minor": "has only matches that add less",
    "absent": "came closest to another class, and fell short",
}


def word_terms(reply: Reply, names: Names, most: int | None) -> Wording:
    why, other = reply.explanation, reply.contrast
    assert isinstance(why, ConceptsExplanation)
    if not isinstance(other, ConceptsContrast) or other.label == reply.label:
        other = None
    track = _sums(why, most) + (_sums(other, most) if other else [])
    table = (
        _calls_table(reply.closest_calls[: most or LISTED_TERMS], reply, names)
        if reply.closest_calls
        else _table(why, reply.label, reply, names, most, track)
    )
    wording = Wording(summary=reply.summary, explanation=table)
    if other:
        wording.why_not = _why_not(why, other, reply, names)
    if other and other.evidence:
        wording.contrast = _table(other, other.label, reply, names, most, track)
    return wording


def summary(label: str, explanation: ConceptsExplanation) -> str:
    best = explanation.evidence[0]
    return (
        f"{label}, because its training patches match the image for a score of "
        f"{explanation.score:.1f}, led by {describe(best.prototype)} "
        f"(similarity {best.similarity:.2f})."
    )


def _sums(why: ConceptsExplanation, most: int | None) -> list[float]:
    """Zero, the sum after each listed term, and the score."""
    return [0.0, *accumulate(each.contribution for each in why.evidence[:most]), why.score]


def _table(
    why: ConceptsExplanation,
    label: str,
    reply: Reply,
    names: Names,
    most: int | None,
    track: list[float],
) -> Table:
    """Each bar starts where the last one ended. The track has room for every value in `track`."""
    listed, sums, label = why.evidence[:most], _sums(why, most), names.label(label)
    low, span = min(track), max(track) - min(track) or 1.0

    def bar(start: float, end: float) -> Bar:
        return Bar(start=(start - low) / span, end=(end - low) / span)

    rows = [
        Row(
            title=title,
            value=f"{shown(each.contribution):+}",
            # With two decimals, the product could be some hundredths off the value.
            detail=f"similarity {shown(each.similarity, 3)} x weight {shown(each.weight, 3)}",
            remark=which,
            emphasis="strong" if index < _LEADING else "minor",
            bar=bar(sums[index], sums[index + 1]),
        )
        for index, each in enumerate(listed)
        for title, which in [names.prototype(each.prototype)]
    ]
    totals, rest, score = [], shown(why.score - sums[-2]), shown(why.score)
    if rest:
        others = bar(*sums[-2:])
        totals.append(
            Row(title="All other patches", value=f"{rest:+}", emphasis="minor", bar=others)
        )
    if rounding := score - rest - sum(shown(each.contribution) for each in listed):
        totals.append(Row(title="Rounding", value=f"{rounding:+}", emphasis="minor"))
    totals.append(Row(title=f"Score of {label}", value=f"{score}", bar=bar(0, why.score)))
    heading = f"Evidence for {label}"
    return placed_table(heading, rows, totals, listed, reply.image, reply.looked_at, _MEANINGS)


def _calls_table(calls: list[ClosestCall], reply: Reply, names: Names) -> Table:
    furthest = max(call.shortfall for call in calls) or 1.0
    rows = [
        Row(
            title=f"Not {names.label(call.label)}",
            value=f"{told_apart(-call.shortfall, 0)[0]:f}",
            detail="its score had to be over 0",
            remark=f"closest: {names.prototype(call.match.prototype)[0]}, "
            f"with a similarity of {shown(call.match.similarity)}",
            emphasis="absent",
            bar=Bar(start=1, end=1 - call.shortfall / furthest),
        )
        for call in calls
    ]
    totals = [Row(title=f"Nothing was found, so it is {names.label(reply.label)}")]
    heading, matches = "The closest call for each other class", [call.match for call in calls]
    return placed_table(heading, rows, totals, matches, reply.image, reply.looked_at, _MEANINGS)


def _why_not(why: ConceptsExplanation, other: ConceptsContrast, reply: Reply, names: Names) -> str:
    won, lost = told_apart(why.score, other.score)
    if reply.closest_calls:
        return f"It scored {lost:f}, and it takes a score over 0 to find something."
    if not other.evidence:
        return (
            "It is the label for a photo in which no class scores over 0, and "
            f"{names.label(reply.label)} scored {won:f}."
        )
    if won <= lost:
        return f"It was a tie, at a score of {shown(why.score)}."
    return f"It scored {lost:f}, which is {won - lost:f} less than the {won:f} that won."
