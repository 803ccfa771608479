"""TesNet at run time: a label's score is a sum of terms."""

import math
from itertools import accumulate
from typing import ClassVar

import numpy as np

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.places import placed_table
from protolens.runtime.explain.reader import Floats, Probabilities, Reader, Reading
from protolens.runtime.explain.wording import Names, describe, shown, told_apart
from protolens.schemas.reasoning import Concepts, Reasoning
from protolens.schemas.reply import (
    Alternative,
    ClosestCall,
    ConceptsContrast,
    ConceptsExplanation,
    Evidence,
    ImageSize,
    Match,
    Options,
    Reply,
)
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Bar, Row, Table, Wording

LISTED_TERMS = 10
# Ten equal boxes would hide the photo, so only the largest terms stand out.
_LEADING = 3


def class_probabilities(scores: Floats, scale: float) -> Floats:
    """softmax(scale x scores), for scores [..., K]."""
    odds: Floats = np.exp(scale * (scores - scores.max(-1, keepdims=True)), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


class ConceptsReader(Reader):
    CANDIDATES: ClassVar = [(scale, 0.0) for scale in np.geomspace(0.02, 50, 200).tolist()]

    def __init__(self, model: Reasoning) -> None:
        super().__init__(model)
        assert isinstance(model.decision, Concepts)
        self._terms = model.decision.terms
        self._term_columns = [
            np.array([self._columns[term.prototype] for term in terms], int)
            for terms in self._terms
        ]
        self._weights = [np.array([term.weight for term in terms]) for terms in self._terms]

    def read(
        self, outputs: Outputs, matches: Matches, calibration: Calibration, options: Options
    ) -> Reading:
        winner = int(outputs["label"])
        probabilities = class_probabilities(outputs["scores"], calibration.scale)
        ranked = np.argsort(-probabilities, kind="stable")[: options.alternatives + 1]
        explanation = (
            self._explain(winner, outputs, matches)
            if self._terms[winner]
            else self._nothing_found(outputs, matches)
        )
        contrast = None
        if options.contrast is not None:
            other = self._explain(self._labels.index(options.contrast), outputs, matches)
            margin = explanation.score - other.score
            contrast = ConceptsContrast(label=options.contrast, margin=margin, **dict(other))
        return Reading(
            probability=float(probabilities[winner]),
            alternatives=[
                Alternative(label=self._labels[index], probability=probabilities[index])
                for index in ranked[ranked != winner][: options.alternatives]
            ],
            summary=_summary(self._labels[winner], explanation),
            explanation=explanation,
            contrast=contrast,
        )

    def closest_calls(self, outputs: Outputs, matches: Matches) -> list[ClosestCall]:
        others = (label for label in range(len(self._labels)) if label != outputs["label"])
        return [
            ClosestCall(
                label=self._labels[label],
                shortfall=outputs["scores"].max() - outputs["scores"][label],
                match=Match(**matches.fields(self._best_term(label, outputs))),
            )
            for label in others
        ]

    def _best_term(self, label: int, outputs: Outputs) -> int:
        best = outputs["similarities"][self._term_columns[label]].argmax()
        return self._terms[label][best].prototype

    def _nothing_found(self, outputs: Outputs, matches: Matches) -> ConceptsExplanation:
        """The normal class has no terms. Its score is 0, and the closest calls are shown."""
        calls = sorted(self.closest_calls(outputs, matches), key=lambda call: call.shortfall)
        evidence = [Evidence(**dict(call.match), weight=0, contribution=0) for call in calls]
        return ConceptsExplanation(score=0, rest=0, evidence=evidence[:LISTED_TERMS])

    def probabilities(self, outputs: Outputs) -> Probabilities:
        return lambda scale, _: class_probabilities(outputs["scores"], scale).max(1)

    def clearances(self, outputs: Outputs) -> Floats:
        best = np.sort(outputs["scores"])
        return (best[:, -1] - best[:, -2]) / max(np.abs(each).sum() for each in self._weights)

    def evidence(self, outputs: Outputs) -> list[int]:
        if not (terms := self._terms[outputs["label"]]):
            return [self._best_term(int(outputs["scores"].argsort()[-2]), outputs)]
        least = max(term.weight for term in terms) / 10
        return [term.prototype for term in terms if term.weight >= least]

    @staticmethod
    def word(reply: Reply, names: Names, most: int | None) -> Wording:
        why, other = reply.explanation, reply.contrast
        assert isinstance(why, ConceptsExplanation)
        label, size, track = names.label(reply.label), reply.image, _sums(why, most)
        if not isinstance(other, ConceptsContrast) or other.label == reply.label:
            other = None
        track += _sums(other, most) if other else []
        table = (
            _calls_table(
                reply.closest_calls[: min(most or LISTED_TERMS, LISTED_TERMS)], reply, names
            )
            if reply.closest_calls
            else _table(why, label, size, names, most, track)
        )
        if other is None:
            return Wording(explanation=table)
        return Wording(
            explanation=table,
            contrast=_table(other, names.label(other.label), size, names, most, track),
            why_not=_why_not(why.score, other.score),
        )

    def _explain(self, label: int, outputs: Outputs, matches: Matches) -> ConceptsExplanation:
        contributions = self._weights[label] * outputs["similarities"][self._term_columns[label]]
        order = np.argsort(-contributions, kind="stable")
        evidence = [
            Evidence(
                weight=self._terms[label][index].weight,
                contribution=contributions[index],
                **matches.fields(self._terms[label][index].prototype),
            )
            for index in order[:LISTED_TERMS]
        ]
        # The graph's float32 score differs from this exact sum of its own terms only by rounding.
        rest = math.fsum(contributions[order[LISTED_TERMS:]])
        return ConceptsExplanation(score=math.fsum(contributions), rest=rest, evidence=evidence)


def _summary(label: str, explanation: ConceptsExplanation) -> str:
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
    size: ImageSize,
    names: Names,
    most: int | None,
    track: list[float],
) -> Table:
    """Each bar starts where the last one ended. The track has room for every value in `track`."""
    listed, sums = why.evidence[:most], _sums(why, most)
    low, span = min(track), max(track) - min(track) or 1.0

    def bar(start: float, end: float) -> Bar:
        return Bar(start=(start - low) / span, end=(end - low) / span)

    rows = [
        Row(
            title=names.prototype(each.prototype),
            value=f"{shown(each.contribution):+}",
            detail=f"similarity {shown(each.similarity)} x weight {shown(each.weight)}",
            emphasis="strong" if index < _LEADING else "minor",
            bar=bar(sums[index], sums[index + 1]),
        )
        for index, each in enumerate(listed)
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
    return placed_table(f"Evidence for {label}", rows, totals, listed, size)


def _calls_table(calls: list[ClosestCall], reply: Reply, names: Names) -> Table:
    furthest = max(call.shortfall for call in calls) or 1.0
    rows = [
        Row(
            title=f"Not {names.label(call.label)}",
            value=f"{shown(-call.shortfall)}",
            detail=f"similarity {shown(call.match.similarity)}, and a score that needs to pass 0",
            remark=names.prototype(call.match.prototype),
            emphasis="absent",
            bar=Bar(start=1, end=1 - call.shortfall / furthest),
        )
        for call in calls
    ]
    totals = [Row(title=f"Nothing was found, so it is {names.label(reply.label)}")]
    matches = [call.match for call in calls]
    return placed_table("The closest call for each other class", rows, totals, matches, reply.image)


def _why_not(winning: float, losing: float) -> str:
    won, lost = told_apart(winning, losing)
    if won <= lost:
        return f"It was a tie, at a score of {shown(winning)}."
    return f"It scored {lost:f}, which is {won - lost:f} less than the {won:f} that won."
