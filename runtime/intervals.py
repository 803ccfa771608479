"""How far an accuracy can be trusted, and the one wording of it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Interval = tuple[float, float]
_Z = 1.959964


def wilson_interval(accuracy: float, count: float) -> Interval:
    """The 95% interval of a share. It has a width even when every answer is right."""
    centre = accuracy * count + _Z**2 / 2
    reach = _Z * (accuracy * (1 - accuracy) * count + _Z**2 / 4) ** 0.5
    return max((centre - reach) / (count + _Z**2), 0), min((centre + reach) / (count + _Z**2), 1)


def accuracy_interval(right: ArrayLike, groups: Sequence[int | None] | None = None) -> Interval:
    """Related photos tend to be right or wrong together, so they count for fewer than they are."""
    hits = np.asarray(right, float)
    count, accuracy = len(hits), float(hits.mean())
    groups = groups or [None] * count
    if accuracy in (0, 1):
        return wilson_interval(accuracy, float(fewest_independent(groups)[-1]))
    sums = np.bincount(group_numbers(groups), hits - accuracy)
    design_effect = (sums**2).sum() / (count * hits.var())
    return wilson_interval(accuracy, count / max(float(design_effect), 1))


def group_numbers(groups: Sequence[int | None]) -> NDArray[np.intp]:
    """From 0 up. A photo without a group is one of its own."""
    keys = [-1 - at if group is None else group for at, group in enumerate(groups)]
    return np.unique(keys, return_inverse=True)[1]


def fewest_independent(groups: Sequence[int | None]) -> NDArray[np.float64]:
    """What the first 1, 2, ... photos count for, if related ones are right or wrong together.

    That is Kish's (sum of sizes)^2 / (sum of sizes^2), over the groups.
    """
    sizes, growth = Counter[int](), []
    for group in group_numbers(groups).tolist():
        growth.append(2 * sizes[group] + 1)
        sizes[group] += 1
    return np.arange(1.0, len(growth) + 1) ** 2 / np.cumsum(growth)


def describe_accuracy(accuracy: float, count: int, interval: Interval | None = None) -> str:
    """For example `92.0% of 50 photos (95% interval 81.2% to 96.8%)`."""
    low, high = interval or wilson_interval(accuracy, count)
    photos = "photo" if count == 1 else "photos"
    return f"{accuracy:.1%} of {count:,} {photos} (95% interval {low:.1%} to {high:.1%})"
