"""TesNet at run time: a label's score is a sum of terms."""

import math
from typing import ClassVar

import numpy as np

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.reader import Floats, Probabilities, Reader, Reading
from protolens.runtime.explain.terms import LISTED_TERMS, summary, word_terms
from protolens.runtime.explain.wording import Names
from protolens.schemas.reasoning import Concepts, Reasoning
from protolens.schemas.reply import (
    Alternative,
    ClosestCall,
    ConceptsContrast,
    ConceptsExplanation,
    Evidence,
    Match,
    Options,
    Reply,
)
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Wording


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
            summary=summary(self._labels[winner], explanation),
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
        return word_terms(reply, names, most)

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
