"""Which explanation to believe: a scorecard's answer and its caveats. Backticks mark code."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from protolens.audit.metrics.intervals import counted, mean_of
from protolens.schemas.audit import MethodScores, Scorecard

_ENOUGH_PHOTOS, _ENOUGH_EFFORT, _MOST_NAMED = 20, 0.5, 3
# A map that correlates more than this with a shuffled model's shows the photo, and not the model.
_SURVIVES_SHUFFLE = 0.5
_LUCK = 0.025
_AGAINST_RANDOM = {
    "yes": "beats a random map",
    "not proven": "is not proven to beat a random map",
    "no, worse": "does worse than a random map",
}


class Verdict(NamedTuple):
    answer: str
    caveats: list[str]


def beats_random(scores: MethodScores) -> str:
    gain = scores.over_random
    return "yes" if (gain.low or 0) > 0 else "no, worse" if (gain.high or 0) < 0 else "not proven"


def verdict(card: Scorecard) -> Verdict:
    methods = [each for each in card.methods if each.method != "random"]
    blind = [each for each in methods if _ignores_the_model(each)]
    count, caveats = len(card.photos), []
    answer = _answer([each for each in methods if each not in blind], len(methods), count)
    own = next(each for each in methods if each.method == "prototype")
    caveats.append(
        f"The model's own explanation, `prototype`, {_AGAINST_RANDOM[beats_random(own)]}."
    )
    if blind:
        caveats.append(
            f"Do not rely on {_listed(blind, len(blind))}: the map stays much the same when the "
            "model's weights are shuffled, so it shows the photo more than the model."
        )
    if own.randomised is None or own.randomised.count < 2:
        caveats.append(
            "Whether a map shows the model, and not just the photo, is known only with "
            "`--rechecks 2` or more."
        )
    if count < _ENOUGH_PHOTOS:
        caveats.append(
            f"With only {counted(count)}, the order can change with other photos. "
            f"Run it again with `--photos {_ENOUGH_PHOTOS}` or more for a firmer answer."
        )
    if card.settings.effort < _ENOUGH_EFFORT:
        caveats.append(
            f"At effort {card.settings.effort:g}, methods that sample or search get few tries, and "
            "may do better with `--effort 1`."
        )
    return Verdict(answer, caveats)


def _answer(ranked: list[MethodScores], tried: int, count: int) -> str:
    if count == 1:
        return "One photo cannot show which explanation to believe."
    proven = [each for each in ranked if _is_more_than_luck(each.gains, tried)]
    if not proven:
        lead = next((each for each in ranked if each.over_random.mean > 0), None)
        return f"No method is proven best on these {count} photos" + (
            f": `{lead.method}` did best, but that could be luck." if lead else "."
        )
    best = proven[0]
    answer = f"Believe `{best.method}`. It was the most faithful on these {count} photos"
    if best is not ranked[0]:
        answer += " among those whose lead over a random map is proven"
    others = [each for each in ranked if each is not best]
    if close := [each for each in others if not _is_behind(each, best)]:
        return f"{answer}, although it is not proven better than {_listed(close, _MOST_NAMED)}."
    return f"{answer}{', and is clearly ahead of the others' * bool(others)}."


def _is_more_than_luck(gains: list[float], tried: int) -> bool:
    """The best of many methods looks good by chance, so the test is corrected for their number."""
    if np.ptp(gains) == 0:
        return gains[0] > 0
    return stats.ttest_1samp(gains, 0, alternative="greater").pvalue * tried < _LUCK


def _is_behind(other: MethodScores, best: MethodScores) -> bool:
    return (mean_of(np.subtract(best.gains, other.gains)).low or 0) > 0


def _ignores_the_model(scores: MethodScores) -> bool:
    return scores.randomised is not None and (scores.randomised.low or 0) > _SURVIVES_SHUFFLE


def _listed(methods: list[MethodScores], most: int) -> str:
    names = [f"`{each.method}`" for each in methods]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} others"]
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
