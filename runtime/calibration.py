"""Probabilities and familiarity: the formulas, and their fit on held-out images."""

import itertools

import numpy as np
from numpy.typing import NDArray

from protolens.runtime.engines import Outputs
from protolens.schemas.reasoning import Reasoning, Tree
from protolens.schemas.sidecar import Calibration

Floats = NDArray[np.floating]

# Share of held-out images that the familiarity threshold is allowed to flag.
_FLAGGED = 0.02


def class_probabilities(scores: Floats, scale: float) -> Floats:
    """softmax(scale x scores), for scores [..., K]."""
    odds: Floats = np.exp(scale * (scores - scores.max(-1, keepdims=True)), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


def step_probabilities(margins: Floats, scale: float, offset: float) -> Floats:
    """Chance that a question was answered rightly, from its |similarity - threshold|."""
    return 1 / (1 + np.exp(-(scale * margins + offset), dtype=np.float64))


def calibrate(model: Reasoning, outputs: Outputs, truth: NDArray[np.integer]) -> Calibration:
    """Fit the label's probability to how often it is right, over held-out `outputs` [N, ...]."""
    right = outputs["label"] == truth
    # Platt's targets: a small set without errors is no proof of certainty.
    target = np.where(right, (right.sum() + 1) / (right.sum() + 2), 0.0)

    def loss(probability: Floats) -> float:
        probability = probability.clip(1e-9, 1 - 1e-9)
        return float(-(target * np.log(probability) + (1 - target) * np.log1p(-probability)).sum())

    if isinstance(model.decision, Tree):
        margins = _path_margins(model, model.decision, outputs)
        scale, offset = min(
            itertools.product(np.geomspace(1, 1000, 60).tolist(), np.linspace(0, 5, 21).tolist()),
            key=lambda pair: loss(step_probabilities(margins, *pair).prod(1)),
        )
    else:
        scores, offset = outputs["scores"], 0.0
        scale = min(
            np.geomspace(0.02, 50, 200).tolist(),
            key=lambda value: loss(class_probabilities(scores, value).max(1)),
        )
    return Calibration(
        scale=scale, offset=offset, familiar_above=_threshold(outputs["familiarity"])
    )


def _path_margins(model: Reasoning, tree: Tree, outputs: Outputs) -> Floats:
    """[N, longest path], padded with infinity."""
    column = {prototype.id: index for index, prototype in enumerate(model.prototypes)}
    similarities = outputs["similarities"][:, [column[node.prototype] for node in tree.nodes]]
    margins = np.abs(similarities - [node.threshold for node in tree.nodes])
    visited = outputs["path"] != 0
    return np.sort(np.where(visited, margins, np.inf))[:, : visited.sum(1).max()]


def _threshold(familiarity: Floats) -> float:
    # A few images understate the lower tail, so the threshold allows for the sample's size.
    allowance = 3 * familiarity.std() / np.sqrt(len(familiarity)) + 0.2 / len(familiarity)
    return float(np.quantile(familiarity, _FLAGGED) - allowance)
