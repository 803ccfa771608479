"""ProtoTree's explanation: the questions on one path."""

import numpy as np

from protolens.runtime.calibration import step_probabilities
from protolens.runtime.engines import Outputs
from protolens.runtime.explain.matches import Matches, Reading, describe
from protolens.schemas.reasoning import Node, Reasoning, Tree
from protolens.schemas.reply import Alternative, Options, PathContrast, PathExplanation, Step
from protolens.schemas.sidecar import Calibration


class PathReader:
    def __init__(self, model: Reasoning, tree: Tree, calibration: Calibration) -> None:
        self._labels, self._nodes, self._calibration = model.labels, tree.nodes, calibration
        self._leaf_labels = {leaf.id: leaf.label for leaf in tree.leaves}
        self._below = {leaf.id: {leaf.label} for leaf in tree.leaves}
        for node in reversed(tree.nodes):
            self._below[node.id] = self._below[node.present] | self._below[node.absent]

    def read(self, outputs: Outputs, matches: Matches, options: Options) -> Reading:
        label = self._labels[outputs["label"]]
        steps = [
            Step(
                node=node.id,
                threshold=node.threshold,
                present=bool(outputs["path"][node.id] > 0),
                **matches.fields(node.prototype),
            )
            for node in (self._nodes[index] for index in np.flatnonzero(outputs["path"]))
        ]
        margins = np.array([abs(step.similarity - step.threshold) for step in steps])
        chances = step_probabilities(margins, self._calibration.scale, self._calibration.offset)
        probability = float(chances.prod())

        # What is not the label's is shared among the other branches, by the odds of each call.
        odds = (1 - chances) / chances + 1e-300
        others: dict[str, float] = {}
        for step, share in zip(steps, odds / odds.sum(), strict=True):
            other = self._follow(self._other_branch(step), matches)
            others[other] = others.get(other, 0.0) + share * (1 - probability)
        others.pop(label, None)
        closest = sorted(others, key=others.__getitem__, reverse=True)[: options.alternatives]
        return Reading(
            probability=probability,
            alternatives=[
                Alternative(label=other, probability=min(others[other], probability))
                for other in closest
            ],
            summary=_summary(label, steps),
            explanation=PathExplanation(leaf=int(outputs["leaf"]), steps=steps),
            contrast=None if options.contrast is None else self._parting(options.contrast, steps),
        )

    def _other_branch(self, step: Step) -> int:
        node = self._nodes[step.node]
        return node.absent if step.present else node.present

    def _follow(self, start: int, matches: Matches) -> str:
        while start not in self._leaf_labels:
            node: Node = self._nodes[start]
            present = matches.similarity(node.prototype) > node.threshold
            start = node.present if present else node.absent
        return self._leaf_labels[start]

    def _parting(self, label: str, steps: list[Step]) -> PathContrast:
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
