"""A forest at run time: each tree walks its own path, and their votes add up."""

import math
from decimal import Decimal
from itertools import accumulate, chain, pairwise
from typing import ClassVar

import numpy as np

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.concepts import ConceptsReader, class_probabilities
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.path import PathReader
from protolens.runtime.explain.places import placed_table
from protolens.runtime.explain.reader import Floats, Probabilities, Reader, Reading
from protolens.runtime.explain.steps import MEANINGS, deciding, mark_turn, step_rows
from protolens.runtime.explain.wording import Names, counted, shown, told_apart
from protolens.schemas.reasoning import Forest, Reasoning
from protolens.schemas.reply import (
    Alternative,
    ClosestCall,
    ForestContrast,
    ForestExplanation,
    Options,
    Reply,
    Step,
    Vote,
)
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Bar, Row, Wording

_VOTING = "Each tree votes for one label. The clearer its answers, the larger its vote, up to 1."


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
            f"lead{'s' * (agreeing == 1)} to it, with {_total(votes, label)} in all.",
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
        if not isinstance(other, ForestContrast) or other.label == reply.label:
            other = None
        rows = []
        for index, vote in enumerate(why.trees):
            turn = other.steps[index] if other and other.label != vote.label else None
            rival = names.label(other.label) if other else ""
            rows += _tree_rows(tree_letter(index), vote, turn, rival, names)
        heading = "Each tree asks: does a part of the photo look like this patch?"
        totals = _totals(why.trees, reply.label, names)
        table = placed_table(
            heading, rows, totals, why.matches, reply.image, reply.looked_at, MEANINGS
        )
        table.seen = f"{_VOTING} {table.seen}"
        why_not = _why_not(why.trees, reply.label, other.label) if other else None
        if why_not and any(row.turn for row in rows):
            why_not += " The marked steps are where it lost."
        return Wording(summary=reply.summary, explanation=table, why_not=why_not)

    def _walks(self, outputs: Outputs) -> list[tuple[PathReader, Outputs]]:
        own = (outputs | {"path": outputs["path"][..., nodes]} for nodes in self._nodes)
        return list(zip(self._trees, own, strict=True))


def tree_letter(index: int) -> str:
    """A to Z, and then AA. Numbers are for a tree's questions."""
    return chr(ord("A") + index % 26) * (1 + index // 26)


def _score(votes: list[Vote], label: str) -> float:
    return math.fsum(each.vote for each in votes if each.label == label)


def _total(votes: list[Vote], label: str) -> Decimal:
    """The sum of the votes as they are shown."""
    return sum((shown(each.vote) for each in votes if each.label == label), shown(0))


def _tree_rows(letter: str, vote: Vote, turn: Step | None, rival: str, names: Names) -> list[Row]:
    """All but the deciding step and the `turn` are folded."""
    rows, kept = step_rows(vote.steps, names, letter), deciding(vote.steps)
    if turn:
        mark_turn(rows, vote.steps, turn, rival)
    section = f"Tree {letter} gives {shown(vote.vote)} to {names.label(vote.label)}"
    for index, row in enumerate(rows):
        row.section, row.folded = section, index != kept and not row.turn
    return rows


def _totals(votes: list[Vote], winner: str, names: Names) -> list[Row]:
    labels = {each.label for each in votes}
    return [
        Row(
            title=f"Votes for {names.label(label)}",
            value=f"{_total(votes, label)}",
            emphasis="strong" if label == winner else "minor",
            bar=Bar(start=0, end=_score(votes, label) / len(votes)),
        )
        for label in sorted(labels, key=lambda each: (each == winner, _score(votes, each), each))
    ]


def _why_not(votes: list[Vote], winner: str, other: str) -> str:
    if not (trees := sum(each.label == other for each in votes)):
        return "No tree led to it."
    won, lost = _total(votes, winner), _total(votes, other)
    if won <= lost:
        won, lost = told_apart(_score(votes, winner), _score(votes, other))
    against = f"against the {won:f} that won" if won > lost else "which was a tie"
    return f"{counted(trees, 'tree')} led to it, with {lost:f} in all, {against}."
