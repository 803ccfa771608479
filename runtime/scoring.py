"""Figures for a set of predictions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from protolens.runtime.calibration import Floats
from protolens.schemas.evaluation import ClassFigures, Confusion, Figures

_CONFUSIONS = 10


def score(truth: Sequence[str], labels: Sequence[str], probabilities: Sequence[float]) -> Figures:
    pairs = Counter(zip(truth, labels, strict=True))
    counts, predicted = Counter(truth), Counter(labels)
    right = np.array([one == other for one, other in zip(truth, labels, strict=True)])
    classes = [
        ClassFigures(
            label=label,
            count=count,
            recall=pairs[label, label] / count,
            precision=pairs[label, label] / predicted[label] if predicted[label] else None,
        )
        for label, count in sorted(counts.items())
    ]
    return Figures(
        count=len(truth),
        accuracy=right.mean(),
        balanced_accuracy=sum(each.recall for each in classes) / len(classes),
        calibration_error=calibration_error(np.array(probabilities), right),
        error_auroc=auroc(np.array(probabilities), right),
        classes=classes,
        confusions=[
            Confusion(truth=true, predicted=label, count=count)
            for (true, label), count in pairs.most_common()
            if true != label
        ][:_CONFUSIONS],
    )


def calibration_error(probabilities: Floats, right: np.ndarray, bins: int = 15) -> float:
    """Expected calibration error: |probability - accuracy| over equal-width bins, by their size."""
    index = np.minimum((probabilities * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(index, probabilities - right)).sum() / len(right))


def auroc(values: Floats, positive: np.ndarray) -> float | None:
    """Chance that a positive has a higher value than a negative; None without both."""
    high, low = values[positive], np.sort(values[~positive])
    if not len(high) or not len(low):
        return None
    beaten = np.searchsorted(low, high, "left") + np.searchsorted(low, high, "right")
    return float(beaten.mean() / 2 / len(low))
