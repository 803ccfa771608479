"""TesNet's explanation: the terms of a score."""

import math

import numpy as np

from protolens.runtime.calibration import class_probabilities
from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches, Reading, describe
from protolens.schemas.reasoning import Concepts, Reasoning
from protolens.schemas.reply import (
    Alternative,
    ConceptsContrast,
    ConceptsExplanation,
    Evidence,
    Options,
)
from protolens.schemas.sidecar import Calibration

LISTED_TERMS = 10


class ConceptsReader:
    def __init__(self, model: Reasoning, concepts: Concepts, calibration: Calibration) -> None:
        self._labels, self._scale = model.labels, calibration.scale
        column = {prototype.id: index for index, prototype in enumerate(model.prototypes)}
        self._terms = concepts.terms
        self._columns = [np.array([column[t.prototype] for t in ts], int) for ts in concepts.terms]
        self._weights = [np.array([term.weight for term in terms]) for terms in concepts.terms]

    def read(self, outputs: Outputs, matches: Matches, options: Options) -> Reading:
        winner = int(outputs["label"])
        probabilities = class_probabilities(outputs["scores"], self._scale)
        ranked = np.argsort(-probabilities, kind="stable")[: options.alternatives + 1]
        explanation = self._explain(winner, outputs, matches)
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

    def _explain(self, label: int, outputs: Outputs, matches: Matches) -> ConceptsExplanation:
        contributions = self._weights[label] * outputs["similarities"][self._columns[label]]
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
