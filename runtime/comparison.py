"""Two models on the same photos: whether their difference is more than chance."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from protolens.runtime.evaluation import Exam, as_answer, evaluation_of
from protolens.runtime.images import read_file
from protolens.runtime.intervals import group_numbers
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.schemas.comparison import Change, ClassChange, Comparison, Flip, Verdict
from protolens.schemas.review import Answer
from protolens.schemas.run import Entry

SIGNIFICANCE = 0.05

type Pair = tuple[Answer, Answer]


def compare_models(old: Model, new: Model, exam: Exam, must_improve: bool = False) -> Comparison:
    def answer(photo: Entry) -> tuple[Pair, Flip | None]:
        data = read_file(exam.root / photo.path)
        before, after = old.predict(data), new.predict(data)
        pair = as_answer(photo, before), as_answer(photo, after)
        if before.label == after.label:
            return pair, None
        change = ("still wrong", "fixed", "broken")[_gain(pair)]
        flip = {"file": photo.path, "truth": photo.label, "change": change}
        return pair, Flip.model_validate(flip | {"old": before, "new": after})

    pairs, flips = zip(*in_order(answer, exam.photos, "Comparing", new.threads), strict=True)
    overall, classes = change_in(pairs), _by_class(pairs)
    none_worse = all(each.verdict != "worse" for each in (overall, *classes))
    return Comparison(
        **dict(overall),
        passed=none_worse and (overall.verdict == "better" or not must_improve),
        old=evaluation_of(old, exam, [before for before, _ in pairs]),
        new=evaluation_of(new, exam, [after for _, after in pairs]),
        classes=classes,
        flipped=sorted(filter(None, flips), key=lambda flip: flip.change),
    )


def change_in(pairs: Sequence[Pair], tests: int = 1) -> Change:
    """`tests` is the number of such tests that are made at once."""
    gains = list(map(_gain, pairs))
    by_group = np.bincount(group_numbers([old.group for old, _ in pairs]), gains)
    p_value = min(tests * sign_flip_test(by_group.astype(int).tolist()), 1)
    leaning: Verdict = "better" if sum(gains) > 0 else "worse"
    return Change(
        fixed=gains.count(1),
        broken=gains.count(-1),
        p_value=p_value,
        verdict=leaning if p_value <= SIGNIFICANCE else "no clear difference",
    )


def sign_flip_test(gains: Sequence[int]) -> float:
    """The exact chance of a sum this far from zero, if each gain could as well have been a loss.

    Where each is the gain of a single photo, this is McNemar's test.
    """
    chances = np.ones(1)  # of each total of the gains that come out positive
    for size, count in Counter(abs(gain) for gain in gains if gain).items():
        log_choices = np.cumsum(np.log(np.arange(count, 0, -1) / np.arange(1, count + 1)))
        binomial = np.zeros(size * count + 1)
        binomial[::size] = np.exp(np.append(0, log_choices) - count * np.log(2))
        chances = np.convolve(chances, binomial)
    sums = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(float(chances[np.abs(sums) >= abs(sum(gains))].sum()), 1)


def _by_class(pairs: Sequence[Pair]) -> list[ClassChange]:
    classes = defaultdict(list)
    for pair in pairs:
        classes[pair[0].truth].append(pair)
    return [
        ClassChange(
            **dict(change_in(own, len(classes))),
            label=label,
            count=len(own),
            old_recall=sum(old.label == label for old, _ in own) / len(own),
            new_recall=sum(new.label == label for _, new in own) / len(own),
        )
        for label, own in sorted(classes.items())
    ]


def _gain(pair: Pair) -> int:
    old, new = pair
    return (new.label == new.truth) - (old.label == old.truth)
