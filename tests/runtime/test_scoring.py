import numpy as np
import pytest

from protolens.runtime.calibration import HeldOut, calibrate
from protolens.runtime.explain.concepts import class_probabilities
from protolens.runtime.intervals import accuracy_interval, describe_accuracy
from protolens.runtime.model import Model
from protolens.runtime.scoring import auroc, calibration_error, score


def test_figures_of_a_small_case():
    figures = score(list("aaab"), list("aaba"), [0.9, 0.9, 0.6, 0.6])
    assert (figures.accuracy, figures.balanced_accuracy) == pytest.approx((0.5, 1 / 3))
    assert figures.calibration_error == pytest.approx((0.2 + 1.2) / 4)
    assert figures.error_auroc == 1
    assert [each.precision for each in figures.classes] == pytest.approx([2 / 3, 0])
    assert {(each.truth, each.predicted) for each in figures.confusions} == {("a", "b"), ("b", "a")}


def test_a_tie_counts_half_in_the_auroc():
    assert auroc(np.array([1.0, 2, 2, 3]), np.array([False, False, True, True])) == 3.5 / 4
    assert auroc(np.ones(2), np.ones(2, bool)) is None


def test_calibration_finds_the_scale_that_made_the_labels(bundle_of):
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(4000, 4))
    truth = (3 * scores + generator.gumbel(size=scores.shape)).argmax(1)
    familiarity = generator.uniform(0.5, 0.9, len(truth))
    outputs = {"scores": scores, "label": scores.argmax(1), "familiarity": familiarity}
    fitted = calibrate(HeldOut(Model(bundle_of("tesnet")).sidecar, outputs, truth))
    assert fitted.scale == pytest.approx(3, rel=0.1)
    probabilities = class_probabilities(scores, fitted.scale).max(1)
    assert calibration_error(probabilities, outputs["label"] == truth) < 0.03
    assert 0.4 < fitted.familiar_above < 0.52


def test_an_accuracy_is_worded_with_its_count_and_interval():
    assert describe_accuracy(0.92, 50) == "92.0% of 50 photos (95% interval 81.2% to 96.8%)"
    assert accuracy_interval([True] * 10) == pytest.approx((0.7225, 1), abs=1e-4)


@pytest.mark.parametrize("right", [[True] * 10, [True] * 7 + [False] * 3])
def test_photos_that_agree_within_their_group_count_as_one(right):
    repeated, groups = np.repeat(right, 6), np.repeat(range(10), 6).tolist()
    assert accuracy_interval(repeated, groups) == pytest.approx(accuracy_interval(right))
    assert accuracy_interval(repeated)[0] > accuracy_interval(right)[0] + 0.1
