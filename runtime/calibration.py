"""Fitting a model's probabilities and its familiarity threshold on held-out images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.kinds import READERS, reader_for
from protolens.runtime.explain.reader import Floats
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.review import Answer
from protolens.schemas.run import Entry
from protolens.schemas.sidecar import Calibration

# Share of held-out images that the familiarity threshold is allowed to flag.
_FLAGGED = 0.02


class HeldOut(NamedTuple):
    """A model's answers to photos that it was not trained on."""

    model: Reasoning
    outputs: Outputs  # [N, ...]
    truth: NDArray[np.integer]


def calibrate(*held_out: HeldOut) -> Calibration:
    """Fit the label's probability to how often it is right, for one model or over folds."""
    right = np.concatenate([each.outputs["label"] == each.truth for each in held_out])
    # Platt's targets: a small set without errors is no proof of certainty.
    target = np.where(right, (right.sum() + 1) / (right.sum() + 2), 0.0)
    folds = [reader_for(each.model).probabilities(each.outputs) for each in held_out]

    def loss(candidate: tuple[float, float]) -> float:
        probability = np.concatenate([fold(*candidate) for fold in folds]).clip(1e-9, 1 - 1e-9)
        return float(-(target * np.log(probability) + (1 - target) * np.log1p(-probability)).sum())

    scale, offset = min(READERS[held_out[0].model.decision.kind].CANDIDATES, key=loss)
    familiarity = np.concatenate([each.outputs["familiarity"] for each in held_out])
    return Calibration(scale=scale, offset=offset, familiar_above=_threshold(familiarity))


def answers_of(
    model: Reasoning, calibration: Calibration, outputs: Outputs, entries: Sequence[Entry]
) -> list[Answer]:
    """What replies would say, for the `outputs` [N, ...] of these photos."""
    probabilities = reader_for(model).probabilities(outputs)(calibration.scale, calibration.offset)
    return [
        Answer(
            truth=entry.label,
            label=model.labels[outputs["label"][at]],
            probability=probabilities[at],
            familiar=bool(outputs["familiarity"][at] >= calibration.familiar_above),
            group=entry.group,
        )
        for at, entry in enumerate(entries)
    ]


def _threshold(familiarity: Floats) -> float:
    # A few images understate the lower tail, so the threshold allows for the sample's size.
    allowance = 3 * familiarity.std() / np.sqrt(len(familiarity)) + 0.2 / len(familiarity)
    return float(np.quantile(familiarity, _FLAGGED) - allowance)
