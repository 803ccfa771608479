"""The promise, against simulated models whose true error at every probability is known."""

import math
import re

import numpy as np
import pytest

from protolens.export.precision import Sample, float32_engine, measure, run_all
from protolens.export.promise import CONFIDENCE, UnsupportedError, fit_rule
from protolens.export.review import check_limits, with_promise
from protolens.runtime.bundle import Bundle
from protolens.runtime.engines.batching import Batcher
from protolens.runtime.engines.choice import open_engine
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.schemas.review import Answer, Limits
from protolens.training.runs import Run

FIVE_PERCENT = Limits(max_error=0.05)


def answer(right, probability, group=None, familiar=True):
    truth = "good" if right else "dent"
    return Answer(
        truth=truth, label="good", probability=probability, familiar=familiar, group=group
    )


def simulated(random, groups, size=1):
    """Calibrated, and 88% right. The error over a probability p is (1 - p) / 5."""
    probabilities = 1 - 0.6 * random.random(groups) ** 4
    right = random.random(groups) < probabilities
    return [answer(right[at], probabilities[at], at) for at in range(groups)] * size


@pytest.mark.parametrize("size", [1, 4])
def test_the_promise_is_broken_no_more_often_than_its_confidence_allows(size):
    random, errors = np.random.default_rng(size), []
    for _ in range(100):
        try:
            errors.append((1 - fit_rule(simulated(random, 400, size), FIVE_PERCENT).below) / 5)
        except UnsupportedError:
            errors.append(0)
    assert np.mean(np.array(errors) > 0.05) <= 1 - CONFIDENCE
    assert np.median(errors) > 0.02  # and not by sending everything to review


def test_one_confident_error_does_not_end_the_search():
    answers = [answer(at != 0 and at < 500, 1 - at / 1000) for at in range(600)]
    assert fit_rule(answers, FIVE_PERCENT).reviewed < 100 / 600


def test_a_refusal_says_how_many_more_photos_would_do():
    def flawless(count):
        return [answer(True, 1 - at / 1000) for at in range(count)]

    with pytest.raises(UnsupportedError, match="20 held-out photos cannot") as refusal:
        fit_rule(flawless(20), FIVE_PERCENT)
    more = int(re.search(r"about (\d+) more", str(refusal.value))[1])
    assert 45 <= 20 + more <= 48  # 0.95^45 is the first power under 0.1
    assert fit_rule(flawless(45), FIVE_PERCENT).reviewed == 0
    with pytest.raises(UnsupportedError, match="count as 9 because some are related"):
        fit_rule([answer(True, 0.9, at % 9) for at in range(90)], FIVE_PERCENT)
    with pytest.raises(UnsupportedError, match="would not help"):
        fit_rule([answer(at % 2, 0.9) for at in range(90)], FIVE_PERCENT)
    with pytest.raises(UnsupportedError):
        fit_rule([answer(True, 0.9, familiar=False)] * 90, FIVE_PERCENT)


def test_a_limit_on_misses_lets_through_as_many_as_the_binomial_bound_bears():
    misses = [answer(False, 0.99 - at / 100) for at in range(10)]
    caught = [Answer(truth="dent", label="dent", probability=0.9, familiar=True)] * 290
    limits = Limits(max_miss={"good": 0.02})
    rule = fit_rule(misses + caught, limits)
    # Of 300 at 2%, up to two misses have a chance of 0.06, and up to three of 0.15.
    assert [rule.asks("good", each.probability, True) for each in misses].count(False) == 2
    assert not rule.asks("dent", 0.9, True)
    needed = math.ceil(math.log(0.1) / math.log(0.98))
    with pytest.raises(UnsupportedError, match=f"at least {needed - 100} more"):
        fit_rule(caught[:100], limits)
    assert fit_rule(caught[:needed], limits).by_label == {"good": 0}


def test_a_cross_validated_run_is_promised_from_its_folds_and_in_float32_alone(run_of):
    record = Run.open(run_of("tesnet")).record
    answers = record.held_out.answers
    assert np.mean([each.label == each.truth for each in answers]) == record.held_out.accuracy
    with pytest.raises(UnsupportedError, match="more held-out photos of other classes"):
        check_limits(record, Limits(max_miss={"Ardel": 0.001}))
    with pytest.raises(UserError, match="labels are: Ardel"):
        check_limits(record, Limits(max_miss={"ardel": 0.5}))


def test_each_precision_has_a_rule_of_its_own_answers(run_of, bundle_of):
    run, bundle = Run.open(run_of("tesnet")), Bundle.open(bundle_of("tesnet"))
    limits, photos = Limits(max_error=0.99), run.photos()
    held_out, exact = run.record.photos("val"), float32_engine(bundle.graph("float32"))
    # The measurements cover only some of the photos, and the promise must run the rest.
    pixels = [photos.decode(each, run.network.sight.size).pixels for each in held_out[:5]]
    sample = Sample(pixels, [run.record.labels.index(each.label) for each in held_out[:5]])
    measured = measure(bundle, sample, exact, run_all(exact, pixels, bundle.sidecar))
    folded = with_promise(bundle, run.record, photos, limits, held_out, measured)
    assert {each.precision for each in folded.accuracy if each.passed} == {"float32"}
    assert folded.calibration.promise.count == len(run.record.held_out.answers)

    unfolded = run.record.model_copy(update={"held_out": None})
    sidecar = with_promise(bundle, unfolded, photos, limits, held_out, measured)
    assert sidecar.calibration.promise.count == len(held_out)
    rules = sidecar.calibration.promise.rules
    assert set(rules) == {each.precision for each, _ in measured if each.passed}
    for precision, rule in rules.items():
        engine = open_engine(bundle, ("openvino", precision), 1)
        model = Model(bundle.folder)
        model._batcher = Batcher(engine)
        replies = [model.predict(photos.read(each)) for each in run.record.photos("val")]
        assert min(abs(each.probability - rule.below) for each in replies) < 1e-5
        assert sidecar.calibration.review_rule(precision) == rule
