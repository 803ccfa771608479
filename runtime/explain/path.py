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
from protolens.runtime.explain.wording import Names, describe, told_apart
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
from protolens.schemas.wording import Bar, Row, Table, Wording

# A similarity this near to its threshold is marked as a close call.
_CLOSE = 0.02
_ANSWERS = {True: "yes", False: "no"}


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
        self._summary = _summary if model.regions is None else _summary_of_regions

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
        table = _table(why.steps, reply, names)
        if not isinstance(other, PathContrast) or other.label == reply.label:
            return Wording(explanation=table)
        if other.step is None:
            return Wording(explanation=table, why_not="No branch of the tree leads to it.")
        parting = [step.node for step in why.steps].index(other.step.node)
        row = table.rows[parting]
        why_not = (
            f"The way to it needs a {_ANSWERS[not other.step.present]} to question {parting + 1}. "
            f"The answer was {row.value}{row.note and f', in a {row.note}'}: {row.detail}."
        )
        return Wording(explanation=table, why_not=why_not, parting=parting)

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


def _summary(label: str, steps: list[Step]) -> str:
    found = [describe(step.prototype) for step in steps if step.present]
    missing = [describe(step.prototype) for step in steps if not step.present]
    clauses = [f"a part like {found[-1]}"] if found else []
    clauses += [f"nothing like {missing[-1]}"] if missing else []
    earlier = len(steps) - len(clauses)
    after = f", after {earlier} broader question{'s' * (earlier > 1)}" if earlier else ""
    return f"{label}, because the image has {' and '.join(clauses)}{after}."


def _summary_of_regions(label: str, steps: list[Step]) -> str:
    found = [index for index, step in enumerate(steps) if step.present]
    if not found:
        return f"{label}, only by elimination: no part that was seen is enough like any patch."
    because = (
        f"{label}, because a part of the image looks like {describe(steps[found[-1]].prototype)}"
    )
    if found[-1] < len(steps) - 1:
        because += f" and no part that was seen is enough like {describe(steps[-1].prototype)}"
    return f"{because}. The tree asked {len(steps)} question{'s' * (len(steps) > 1)}."


def step_rows(steps: list[Step], names: Names) -> list[Row]:
    """Each bar is a similarity, and its tick the threshold."""
    values = [value for step in steps for value in (step.similarity, step.threshold)]
    low, span = min(0.0, *values), max(1.0, *values) - min(0.0, *values)
    return [
        Row(
            title=names.prototype(step.prototype),
            value=_ANSWERS[step.present],
            detail=_comparison(step),
            remark=f"the closest of {step.patches} patches" if step.patches > 1 else "",
            note="close call" if abs(step.similarity - step.threshold) < _CLOSE else "",
            emphasis="strong" if step.present else "absent",
            bar=Bar(
                start=0, end=(step.similarity - low) / span, tick=(step.threshold - low) / span
            ),
        )
        for step in steps
    ]


def _table(steps: list[Step], reply: Reply, names: Names) -> Table:
    rows = step_rows(steps, names)
    heading = "The tree asks: does a part of the photo look like this patch?"
    totals = [Row(title=f"These answers lead to {names.label(reply.label)}")]
    return placed_table(heading, rows, totals, steps, reply.image)


def _comparison(step: Step) -> str:
    similarity, threshold = told_apart(step.similarity, step.threshold)
    if similarity == threshold:
        return f"similarity {similarity:f}, exactly on the line"
    return (
        f"similarity {similarity:f}, {'over' if step.present else 'under'} the {threshold:f} needed"
    )
