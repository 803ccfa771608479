"""Fitting a model's probabilities and its familiarity threshold on held-out images."""

import numpy as np
from numpy.typing import NDArray

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.kinds import reader_for
from protolens.runtime.explain.reader import Floats
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.sidecar import Calibration

# Share of held-out images that the familiarity threshold is allowed to flag.
_FLAGGED = 0.02


def calibrate(model: Reasoning, outputs: Outputs, truth: NDArray[np.integer]) -> Calibration:
    """Fit the label's probability to how often it is right, over held-out `outputs` [N, ...]."""
    right = outputs["label"] == truth
    # Platt's targets: a small set without errors is no proof of certainty.
    target = np.where(right, (right.sum() + 1) / (right.sum() + 2), 0.0)

    def loss(probability: Floats) -> float:
        probability = probability.clip(1e-9, 1 - 1e-9)
        return float(-(target * np.log(probability) + (1 - target) * np.log1p(-probability)).sum())

    scale, offset = reader_for(model).fit(outputs, loss)
    return Calibration(
        scale=scale, offset=offset, familiar_above=_threshold(outputs["familiarity"])
    )


def _threshold(familiarity: Floats) -> float:
    # A few images understate the lower tail, so the threshold allows for the sample's size.
    allowance = 3 * familiarity.std() / np.sqrt(len(familiarity)) + 0.2 / len(familiarity)
    return float(np.quantile(familiarity, _FLAGGED) - allowance)
