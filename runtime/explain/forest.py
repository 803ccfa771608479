"""A forest at run time: each tree walks its own path, and their votes add up."""

import math
from itertools import accumulate, chain, pairwise
from typing import ClassVar

import numpy as np

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.concepts import ConceptsReader, class_probabilities
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.path import PathReader, step_rows
from protolens.runtime.explain.places import placed_table
from protolens.runtime.explain.reader import Floats, Probabilities, Reader, Reading
from protolens.runtime.explain.wording import Names, shown, told_apart
from protolens.schemas.reasoning import Forest, Reasoning
from protolens.schemas.reply import (
    Alternative,
    ClosestCall,
    ForestContrast,
    ForestExplanation,
    Options,
    Reply,
    Vote,
)
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Bar, Row, Wording


class ForestReader(Reader):
    CANDIDATES: ClassVar = ConceptsReader.CANDIDATES

    def __init__(self, model: Reasoning) -> None:
        super().__init__(model)
        assert isinstance(model.decision, Forest)
        trees = model.decision.trees
        self._trees = [PathReader(model.model_copy(update={"decision": each})) for each in trees]
        ends = [0, *accumulate(len(tree.nodes) for tree in trees)]
        self._nodes = [slice(*each) for each in pairwise(ends)]

    def read(
        self, outputs: Outputs, matches: Matches, calibration: Calibration, options: Options
    ) -> Reading:
        label, walks = self._labels[outputs["label"]], self._walks(outputs)
        votes = [
            Vote(label=tree.label_of(leaf), vote=vote, leaf=leaf, steps=tree.steps(own, matches))
            for (tree, own), leaf, vote in zip(
                walks, outputs["leaf"].tolist(), outputs["votes"].tolist(), strict=True
            )
        ]
        chances = class_probabilities(outputs["scores"], calibration.scale).tolist()
        chance = dict(zip(self._labels, chances, strict=True))
        # Labels without a vote are as likely as each other, and come by the first tree's nearness.
        voted = sorted({each.label for each in votes}, key=lambda each: (-chance[each], each))
        others, listed = chain(voted, self._trees[0].nearest_first(outputs), self._labels), [label]
        while len(listed) <= min(options.alternatives, len(self._labels) - 1):
            listed += {next(others)}.difference(listed)
        agreeing, contrast = sum(each.label == label for each in votes), None
        if (other := options.contrast) is not None:
            steps = [
                t.parting(other, v.steps).step for t, v in zip(self._trees, votes, strict=True)
            ]
            contrast = ForestContrast(label=other, score=_score(votes, other), steps=steps)
        return Reading(
            probability=chance[label],
            alternatives=[Alternative(label=each, probability=chance[each]) for each in listed[1:]],
            summary=f"{label}, because it has the most votes: {agreeing} of the {len(votes)} trees "
            f"lead{'s' * (agreeing == 1)} to it, with {_score(votes, label):.2f} in all.",
            explanation=ForestExplanation(score=_score(votes, label), trees=votes),
            contrast=contrast,
        )

    def closest_calls(self, outputs: Outputs, matches: Matches) -> list[ClosestCall]:
        calls = (tree.closest_calls(own, matches) for tree, own in self._walks(outputs))
        ordered = sorted(chain.from_iterable(calls), key=lambda call: -call.shortfall)
        winner = self._labels[outputs["label"]]
        return list({call.label: call for call in ordered if call.label != winner}.values())

    def probabilities(self, outputs: Outputs) -> Probabilities:
        return lambda scale, _: class_probabilities(outputs["scores"], scale).max(1)

    def clearances(self, outputs: Outputs) -> Floats:
        best = np.sort(outputs["scores"])
        steps = [tree.clearances(own) for tree, own in self._walks(outputs)]
        # A vote moves some tens of times as far as a similarity does.
        return np.min([*steps, (best[:, -1] - best[:, -2]) / 50], 0)

    def evidence(self, outputs: Outputs) -> list[int]:
        return [each for tree, own in self._walks(outputs) for each in tree.evidence(own)]

    @staticmethod
    def word(reply: Reply, names: Names, most: int | None) -> Wording:
        why, other = reply.explanation, reply.contrast
        assert isinstance(why, ForestExplanation)
        rows, totals, tally = [], [], dict[str, list[Vote]]()
        for number, vote in enumerate(why.trees, 1):
            own = step_rows(vote.steps, names)
            own[0].section = f"Tree {number} gives {shown(vote.vote)} to {names.label(vote.label)}"
            rows += own
            tally.setdefault(vote.label, []).append(vote)
        for label in sorted(tally, key=lambda each: (each == reply.label, _score(why.trees, each))):
            total = sum(shown(each.vote) for each in tally[label])
            bar = Bar(start=0, end=float(total) / len(why.trees))
            row = Row(title=f"Votes for {names.label(label)}", value=f"{total}", bar=bar)
            row.emphasis = "strong" if label == reply.label else "minor"
            totals.append(row)
        heading = "Each tree follows its own questions, and a clearer path has a larger vote."
        table = placed_table(heading, rows, totals, why.matches, reply.image)
        if not isinstance(other, ForestContrast) or other.label == reply.label:
            return Wording(explanation=table)
        won, lost = told_apart(why.score, other.score)
        why_not = f"Its votes come to {lost:f}, against the {won:f} that won."
        return Wording(explanation=table, why_not=why_not if other.score else "No tree led to it.")

    def _walks(self, outputs: Outputs) -> list[tuple[PathReader, Outputs]]:
        own = (outputs | {"path": outputs["path"][..., nodes]} for nodes in self._nodes)
        return list(zip(self._trees, own, strict=True))


def _score(votes: list[Vote], label: str) -> float:
    return math.fsum(each.vote for each in votes if each.label == label)
