"""ProtoTree at run time: the answers to its questions lead along one path to the label."""

import heapq
import itertools
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches
from protolens.runtime.explain.places import placed_table
from protolens.runtime.explain.reader import Floats, Probabilities, Reader, Reading
from protolens.runtime.explain.steps import (
    MEANINGS,
    format_1_summary,
    mark_turn,
    step_rows,
    summary,
)
from protolens.runtime.explain.wording import Names
from protolens.schemas.reasoning import Node, Reasoning, Tree
from protolens.schemas.reply import (
    Alternative,
    ClosestCall,
    Match,
    Options,
    PathContrast,
    PathExplanation,
    Reply,
    Step,
)
from protolens.schemas.sidecar import Calibration
from protolens.schemas.wording import Row, Wording


def step_probabilities(margins: Floats, scale: float, offset: float) -> Floats:
    """Chance that a question was answered rightly, from its |similarity - threshold|."""
    return 1 / (1 + np.exp(-(scale * margins + offset), dtype=np.float64))


class PathReader(Reader):
    CANDIDATES: ClassVar = list(
        itertools.product(np.geomspace(1, 1000, 60).tolist(), np.linspace(0, 5, 21).tolist())
    )

    def __init__(self, model: Reasoning) -> None:
        super().__init__(model)
        tree = model.decision
        assert isinstance(tree, Tree)
        self._nodes, self._below = tree.nodes, tree.labels_below()
        self._leaf_labels = {leaf.id: leaf.label for leaf in tree.leaves}
        self._asked = [np.array([self._columns[id_] for id_ in n.prototypes]) for n in tree.nodes]
        # Format 1's bundles keep their answers word for word.
        self._summary = format_1_summary if model.regions is None else summary

    def read(
        self, outputs: Outputs, matches: Matches, calibration: Calibration, options: Options
    ) -> Reading:
        label = self._labels[outputs["label"]]
        steps = self.steps(outputs, matches)
        margins = np.array([abs(step.similarity - step.threshold) for step in steps])
        chances = step_probabilities(margins, calibration.scale, calibration.offset)
        probability = float(chances.prod())

        # What is not the label's is shared among the other branches, by the odds of each call.
        odds = (1 - chances) / chances + 1e-300
        others: dict[str, float] = {}
        for step, share in zip(steps, odds / odds.sum(), strict=True):
            other = self._follow(self._other_branch(step), outputs)
            others[other] = others.get(other, 0.0) + share * (1 - probability)
        others.pop(label, None)
        closest = sorted(others, key=others.__getitem__, reverse=True)[: options.alternatives]
        # The other labels take two changed answers or more, and have no share of their own.
        remaining = itertools.chain(self.nearest_first(outputs), self._labels)
        while len(closest) < min(options.alternatives, len(self._labels) - 1):
            if (other := next(remaining)) != label and other not in closest:
                closest.append(other)
        return Reading(
            probability=probability,
            alternatives=[
                Alternative(label=other, probability=min(others.get(other, 0.0), probability))
                for other in closest
            ],
            summary=self._summary(label, steps),
            explanation=PathExplanation(leaf=int(outputs["leaf"]), steps=steps),
            contrast=None if options.contrast is None else self.parting(options.contrast, steps),
        )

    def steps(self, outputs: Outputs, matches: Matches) -> list[Step]:
        return [
            Step(
                node=node.id,
                threshold=node.threshold,
                present=bool(outputs["path"][node.id] > 0),
                patches=len(node.also) + 1,
                **matches.fields(self._closest(node, outputs)),
            )
            for node in (self._nodes[index] for index in np.flatnonzero(outputs["path"]))
        ]

    def label_of(self, leaf: int) -> str:
        return self._leaf_labels[leaf]

    def closest_calls(self, outputs: Outputs, matches: Matches) -> list[ClosestCall]:
        """Of the steps whose other answer leads toward a label, the one that came nearest."""
        steps, calls = self.steps(outputs, matches), {}
        for step in sorted(steps, key=lambda each: -abs(each.similarity - each.threshold)):
            shortfall, match = abs(step.similarity - step.threshold), Match(**dict(step))
            for label in self._below[self._other_branch(step)]:
                calls[label] = ClosestCall(label=label, shortfall=shortfall, match=match)
        calls.pop(self._labels[outputs["label"]], None)
        return list(calls.values())

    def probabilities(self, outputs: Outputs) -> Probabilities:
        margins = self._margins(outputs)
        return lambda scale, offset: step_probabilities(margins, scale, offset).prod(1)

    def clearances(self, outputs: Outputs) -> Floats:
        return self._margins(outputs)[:, 0]

    def evidence(self, outputs: Outputs) -> list[int]:
        path = outputs["path"]
        # A path of absences has only its closest matches to show.
        steps = np.flatnonzero(path > 0 if (path > 0).any() else path)
        return [self._closest(self._nodes[step], outputs) for step in steps]

    @staticmethod
    def word(reply: Reply, names: Names, most: int | None) -> Wording:
        why, other = reply.explanation, reply.contrast
        assert isinstance(why, PathExplanation)
        rows, why_not = step_rows(why.steps, names), None
        if isinstance(other, PathContrast) and other.label != reply.label:
            why_not = "No branch of the tree leads to it."
            if other.step:
                why_not = mark_turn(rows, why.steps, other.step, names.label(other.label))
        heading = "The tree asks: does a part of the photo look like this patch?"
        totals = [Row(title=f"These answers lead to {names.label(reply.label)}")]
        table = placed_table(
            heading, rows, totals, why.steps, reply.image, reply.looked_at, MEANINGS
        )
        old, plain = (each(reply.label, why.steps) for each in (format_1_summary, summary))
        return Wording(
            summary=reply.summary.replace(old, plain), explanation=table, why_not=why_not
        )

    def _closest(self, node: Node, outputs: Outputs) -> int:
        return node.prototypes[int(outputs["similarities"][self._asked[node.id]].argmax())]

    def _margins(self, outputs: Outputs) -> Floats:
        """[N, longest path]: each step's distance from its threshold, sorted, then infinity."""
        closest = np.stack([outputs["similarities"][:, each].max(1) for each in self._asked], 1)
        gaps, visited = closest - [node.threshold for node in self._nodes], outputs["path"] != 0
        return np.sort(np.where(visited, np.abs(gaps), np.inf))[:, : visited.sum(1).max()]

    def _other_branch(self, step: Step) -> int:
        node = self._nodes[step.node]
        return node.absent if step.present else node.present

    def _follow(self, start: int, outputs: Outputs) -> str:
        while start not in self._leaf_labels:
            node: Node = self._nodes[start]
            start = node.present if self._excess(node, outputs) > 0 else node.absent
        return self._leaf_labels[start]

    def nearest_first(self, outputs: Outputs) -> Iterator[str]:
        """Each leaf's label, by how far the similarities would have to move in all to reach it."""
        waiting = [(0.0, 0)]
        while waiting:
            distance, place = heapq.heappop(waiting)
            if place in self._leaf_labels:
                yield self._leaf_labels[place]
            else:
                excess = self._excess(node := self._nodes[place], outputs)
                heapq.heappush(waiting, (distance + max(-excess, 0), node.present))
                heapq.heappush(waiting, (distance + max(excess, 0), node.absent))

    def _excess(self, node: Node, outputs: Outputs) -> float:
        return float(outputs["similarities"][self._asked[node.id]].max()) - node.threshold

    def parting(self, label: str, steps: list[Step]) -> PathContrast:
        forks = (step for step in reversed(steps) if label in self._below[self._other_branch(step)])
        return PathContrast(label=label, step=next(forks, None))
