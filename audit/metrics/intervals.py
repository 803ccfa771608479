"""Means with 95% intervals that stay honest for a small sample."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import stats

from protolens.schemas.audit import Estimate


def mean_of(values: Iterable[float], least: float = -math.inf, most: float = math.inf) -> Estimate:
    """Student's t, cut at the values that are possible."""
    sample = np.array(list(values), float)
    mean, count = float(sample.mean()), len(sample)
    if count < 2:
        return Estimate(mean=mean, low=None, high=None, count=count)
    reach = stats.t.ppf(0.975, count - 1) * sample.std(ddof=1) / count**0.5
    return Estimate(
        mean=mean, low=max(mean - reach, least), high=min(mean + reach, most), count=count
    )


def share_of(hits: Iterable[float]) -> Estimate:
    """Wilson's, which has a width even when all answers agree."""
    sample = np.array(list(hits), bool)
    low, high = stats.binomtest(int(sample.sum()), len(sample)).proportion_ci(method="wilson")
    return Estimate(mean=float(sample.mean()), low=low, high=high, count=len(sample))


def counted(count: int, thing: str = "photo") -> str:
    return f"one {thing}" if count == 1 else f"{count} {thing}s"


def rounded(value: float, digits: int = 2) -> str:
    return f"{value:z.{digits}f}"


def reach(estimate: Estimate, thing: str = "photo") -> str:
    """The interval or, for a single value, the warning that takes its place."""
    if estimate.count == 1 or estimate.low is None or estimate.high is None:
        return f"one {thing} only"
    return f"{rounded(estimate.low)} to {rounded(estimate.high)}"


def written(estimate: Estimate | None, thing: str = "photo") -> str:
    return "" if estimate is None else f"{rounded(estimate.mean)} ({reach(estimate, thing)})"
