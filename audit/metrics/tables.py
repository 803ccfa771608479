"""A scorecard as tables of text."""

from collections.abc import Iterator

from protolens.audit.metrics import glossary
from protolens.audit.metrics.intervals import rounded, written
from protolens.schemas.audit import Estimate, MethodScores, Scorecard

type Row = tuple[str, ...]


def measured(card: Scorecard) -> list[str]:
    return [name for name in glossary.MEASURES if getattr(card.methods[0], name)]


def tables(card: Scorecard, brief: bool = False) -> Iterator[tuple[Row, list[Row]]]:
    """Each header with its rows. To fit a terminal, `brief` drops the methods' lesser intervals."""

    def cell(estimate: Estimate) -> str:
        return rounded(estimate.mean) if brief and estimate.count > 1 else written(estimate)

    def row(scores: MethodScores) -> Row:
        measures = (cell(getattr(scores, name)) for name in measured(card))
        return scores.method, written(scores.over_random), *measures, rounded(scores.passes.mean, 0)

    yield ("method", "over random", *measured(card), "passes"), list(map(row, card.methods))
    scores = [
        (name.replace("_", " "), written(estimate, thing))
        for name, (thing, _) in glossary.PROTOTYPE_SCORES.items()
        if (estimate := getattr(card.prototypes, name))
    ]
    yield ("prototypes", "mean (95% interval)"), list(scores)
    if card.outside:
        effects = [name.replace("_", " ") for name in glossary.OUTSIDE_EFFECTS]
        changes = [
            (title, *(written(effect) for _, effect in getattr(card.outside, name)))
            for name, title in glossary.OUTSIDE_CHANGES.items()
        ]
        yield ("change", *effects), changes
