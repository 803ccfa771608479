import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protolens.runtime.comparison import change_in, sign_flip_test
from protolens.runtime.trades import review_figures
from protolens.schemas.review import Answer, ReviewRule


def answer(truth, label, probability=0.9, familiar=True, group=None):
    fields = {"truth": truth, "label": label, "probability": probability, "familiar": familiar}
    return Answer(**fields, group=group)


@given(st.lists(st.integers(-4, 4), max_size=8))
def test_the_test_is_the_share_of_all_sign_flips_that_are_as_uneven(gains):
    sums = [abs(sum(each)) for each in itertools.product(*((gain, -gain) for gain in gains))]
    expected = sum(each >= abs(sum(gains)) for each in sums) / len(sums)
    assert sign_flip_test(gains) == pytest.approx(expected)


def test_thousands_of_changes_do_not_overflow():
    assert sign_flip_test([1] * 5098 + [-1] * 4902) == pytest.approx(0.051, abs=0.001)


def test_related_photos_are_one_piece_of_evidence():
    def fixed(group):
        return [(answer("a", "b", group=group), answer("a", "a", group=group))] * 6

    assert (change_in(fixed(None)).verdict, change_in(fixed(None)).p_value) == (
        "better",
        pytest.approx(1 / 32),
    )
    assert change_in([pair[::-1] for pair in fixed(None)]).verdict == "worse"
    assert change_in(fixed(None), tests=2).verdict == "no clear difference"
    assert change_in(fixed(7)).verdict == "no clear difference"


def test_the_trades_count_what_passes_without_review():
    answers = [
        *[answer("good", "good", 0.99)] * 2,
        answer("good", "good", 0.65),
        answer("good", "good", 0.99, familiar=False),
        answer("dent", "good", 0.85),
        *[answer("dent", "dent", 0.85)] * 3,
    ]
    figures = review_figures(answers, ReviewRule(by_label={"good": 0.9}))
    [misses] = figures.misses
    assert (figures.reviewed, figures.error) == (3 / 8, 0)
    assert (misses.label, misses.below, misses.missed, misses.false_alarms) == ("good", 0.9, 0, 0.5)
    assert (figures.trade[0].reviewed, figures.trade[0].error) == (1 / 8, 1 / 7)
    assert (misses.trade[0].missed, misses.trade[0].false_alarms) == (1 / 4, 1 / 4)
    assert review_figures(answers, ReviewRule(below=1)).error is None
