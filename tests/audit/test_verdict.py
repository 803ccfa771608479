import numpy as np

from protolens.audit.metrics.verdict import verdict
from tests.audit.cards import card_of


def around(mean, seed, count=20):
    return np.random.default_rng(seed).normal(mean, 0.05, count).tolist()


def test_the_answer_names_the_best_method_and_those_that_may_be_as_good():
    gains = {"lrp": around(0.6, 0), "shap": around(0.3, 1), "prototype": around(0.4, 2)}
    answer, caveats = verdict(card_of(gains, {"lrp": [0, 0.1]}))
    assert answer.startswith("Believe `lrp`")
    assert "clearly ahead" in answer
    assert caveats == ["The model's own explanation, `prototype`, beats a random map."]
    gains["cam"] = [each - 0.001 for each in gains["lrp"][::-1]]
    assert verdict(card_of(gains)).answer.endswith("not proven better than `cam`.")


def test_a_map_that_ignores_the_model_is_not_recommended():
    gains = {"saliency": around(0.6, 0), "prototype": around(0.4, 2)}
    answer, caveats = verdict(card_of(gains, {"saliency": [0.9, 0.92, 0.94]}))
    assert answer.startswith("Believe `prototype`")
    assert any(each.startswith("Do not rely on `saliency`") for each in caveats)


def test_the_best_of_many_useless_methods_is_seldom_believed():
    names = ["prototype", *(f"method {number}" for number in range(14))]
    cards = (
        card_of({name: around(0, (trial, row), 6) for row, name in enumerate(names)})
        for trial in range(20)
    )
    assert sum(verdict(card).answer.startswith("Believe") for card in cards) <= 1


def test_a_thin_audit_says_what_would_firm_it_up():
    answer, caveats = verdict(card_of({"prototype": [0.4]}, effort=0.05))
    assert answer.startswith("One photo cannot")
    for option in ("--photos", "--effort", "--rechecks"):
        assert any(option in each for each in caveats)
