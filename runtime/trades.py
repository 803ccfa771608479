"""What asking for review buys: fewer errors for more reviews, and fewer misses for more alarms."""

from collections import Counter
from collections.abc import Collection, Sequence

from protolens.runtime.intervals import accuracy_interval
from protolens.schemas.evaluation import ErrorTrade, MissTrade, MissTrades, ReviewFigures
from protolens.schemas.review import Answer, ReviewRule

_LIMITS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
_MOST_MISSED_AS = 3


def review_figures(
    answers: Sequence[Answer], rule: ReviewRule, promised: Collection[str] = ()
) -> ReviewFigures:
    """Misses are given for the `promised` labels, and those that most photos are mistaken for."""
    passing = _passing(answers, rule)
    wrong = [each.label != each.truth for each in passing]
    mistaken_for = Counter(each.label for each in answers if each.label != each.truth)
    labels = dict.fromkeys([*promised, *dict(mistaken_for.most_common(_MOST_MISSED_AS))])
    others = [(limit, _passing(answers, ReviewRule(below=limit))) for limit in _LIMITS]
    return ReviewFigures(
        **dict(_errors(answers, passing, rule.below)),
        interval=accuracy_interval(wrong, [each.group for each in passing]) if passing else None,
        trade=[_errors(answers, passed, limit) for limit, passed in others],
        misses=[
            MissTrades(
                **dict(_misses(answers, passing, label, rule.limit(label))),
                label=label,
                trade=[_misses(answers, passed, label, limit) for limit, passed in others],
            )
            for label in labels
        ],
    )


def _passing(answers: Sequence[Answer], rule: ReviewRule) -> list[Answer]:
    return [each for each in answers if not rule.asks(each.label, each.probability, each.familiar)]


def _errors(answers: Sequence[Answer], passing: list[Answer], limit: float) -> ErrorTrade:
    return ErrorTrade(
        below=limit,
        reviewed=(len(answers) - len(passing)) / len(answers),
        error=_share(sum(each.label != each.truth for each in passing), len(passing)),
    )


def _misses(
    answers: Sequence[Answer], passing: list[Answer], label: str, limit: float
) -> MissTrade:
    own = sum(each.truth == label for each in answers)
    passed = Counter(each.truth == label for each in passing if each.label == label)
    return MissTrade(
        below=limit,
        missed=_share(passed[False], len(answers) - own),
        false_alarms=_share(own - passed[True], own),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
