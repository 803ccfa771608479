"""The rule that asks for the fewest reviews while the other answers stay within their limits.

Each limit is a binomial test on held-out answers, as in the Learn then Test framework.
"""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from protolens.runtime.explain.reader import Floats
from protolens.runtime.intervals import fewest_independent
from protolens.schemas.errors import UserError
from protolens.schemas.review import Answer, FittedRule, Limits, ReviewRule

CONFIDENCE = 0.9
# Testing goes from the surest answers down, and stops at a failure. So that one confident error
# cannot end it, it starts afresh at these shares of the answers, each with its part of the chance
# of a false promise. A part that is not lost carries on (the fallback procedure).
_STARTS = {1 / 8: 0.1, 1 / 4: 0.2, 1 / 2: 0.7}
_MULTIPLES = np.geomspace(1.02, 1000, 120)


class UnsupportedError(UserError):
    """The held-out answers do not show that a limit would be kept."""


def fit_rule(answers: Sequence[Answer], limits: Limits) -> FittedRule:
    by_label = {
        label: _limit_for_misses(answers, label, share) for label, share in limits.max_miss.items()
    }
    rule = ReviewRule(by_label=by_label)
    if limits.max_error is not None:
        # The miss that set a label's limit is counted, since it was left out only for being one.
        passing = [
            each
            for each in answers
            if each.familiar and math.nextafter(each.probability, 2) >= by_label.get(each.label, 0)
        ]
        below = _limit_for_errors(passing, limits.max_error, len(answers))
        rule = ReviewRule(below=below, by_label=by_label)
    reviewed = sum(rule.asks(each.label, each.probability, each.familiar) for each in answers)
    return FittedRule(**dict(rule), reviewed=reviewed / len(answers))


def chance_of_so_few(errors: ArrayLike, count: ArrayLike, share: float) -> Floats:
    """P(Binomial(count, share) <= errors), for counts that need not be whole."""
    others = np.maximum(np.subtract(count, errors), 1e-12)
    return np.asarray(betainc(others, np.add(errors, 1), 1 - share))


def _limit_for_errors(answers: Sequence[Answer], share: float, held_out: int) -> float:
    ranked = sorted(answers, key=attrgetter("probability"), reverse=True)
    probability = np.array([each.probability for each in ranked])
    counts = np.arange(1, len(ranked) + 1)
    rate = np.cumsum([each.label != each.truth for each in ranked]) / counts
    worth = fewest_independent([each.group for each in ranked])
    offered = sum(part * (counts >= start * len(ranked)) for start, part in _STARTS.items())
    levels = (1 - CONFIDENCE) * np.asarray(offered)
    ends_a_tie = np.diff(probability, append=-1) < 0

    def lowest(multiple: float) -> float | None:
        count, found, lost = multiple * worth, None, 0.0
        chances = chance_of_so_few(rate * count, count, share)
        # A test that even flawless answers would fail is skipped, which depends on no label.
        for at in np.flatnonzero(ends_a_tie & (chance_of_so_few(0, count, share) <= levels)):
            if chances[at] < levels[at] - lost:
                found = float(probability[at])
            else:
                lost = levels[at]
        return found

    if (limit := lowest(1)) is None:
        advice = _more_photos(held_out, lambda multiple: lowest(multiple) is not None)
        raise UnsupportedError(
            f"{held_out:,} held-out photos{_related(worth)} cannot support --max-error {share:g} "
            f"with {CONFIDENCE:.0%} confidence. {advice}"
        )
    return limit


def _limit_for_misses(answers: Sequence[Answer], label: str, share: float) -> float:
    """Misses only grow as the limit falls, so it lies just over the first that is one too many."""
    others = [each for each in answers if each.truth != label]
    misses = [each.probability for each in others if each.label == label and each.familiar]
    worth = fewest_independent([each.group for each in others])
    count = worth[-1] if others else 0.0
    rates = np.arange(len(misses) + 1) / max(len(others), 1)
    bearable = int((chance_of_so_few(rates * count, count, share) <= 1 - CONFIDENCE).sum())
    if not bearable:
        needed = math.log(1 - CONFIDENCE) / math.log(1 - share)
        more = math.ceil((needed - count) * (len(others) / count if others else 1))
        raise UnsupportedError(
            f"{len(others):,} held-out photos of other classes{_related(worth)} cannot support "
            f"--max-miss {label}={share:g} with {CONFIDENCE:.0%} confidence. It would take at "
            f"least {more:,} more held-out photos of other classes, or a higher limit."
        )
    if bearable > len(misses):
        return 0.0
    return math.nextafter(sorted(misses, reverse=True)[bearable - 1], 2)


def _more_photos(count: int, suffices: Callable[[float], bool]) -> str:
    """It supposes that further photos would be answered as these were."""
    if (multiple := next(filter(suffices, _MULTIPLES), None)) is None:
        return (
            "Even its surest answers to them are wrong too often, so more photos like them "
            "would not help. Raise the limit, correct the labels, or train on more photos."
        )
    more = math.ceil(count * (multiple - 1))
    return f"It would take about {more:,} more held-out photos, or a higher limit."


def _related(worth: Floats) -> str:
    if len(worth) and worth[-1] < 0.9 * len(worth):
        return f", which count as {worth[-1]:,.0f} because some are related,"
    return ""
