import numpy as np
import pytest
from hypothesis import given, strategies

from protolens.runtime.grounding import Grounder
from protolens.runtime.phrases import ROLES
from protolens.runtime.phrasing import as_text
from protolens.runtime.rewriting import supported_sentence
from protolens.schemas.narrator import ANY, WHOLE_THING, Lexicon

TRAITS, PARTS = ["red", "orange", "small"], ["crown", "wings", "belly"]
CLAIMS = [(t, p) for t in (ANY, *TRAITS) for p in (WHOLE_THING, *PARTS) if t or p]
GROUNDER = Grounder(Lexicon(wholes=["bird"], parts=PARTS, claims=CLAIMS))


def support_of(*regions):
    """For each region, the parts that it holds; `bird` stands for the whole thing."""
    return np.array(
        [
            [1.0 if (part or "bird") in held.split() else -1.0 for _, part in CLAIMS]
            for held in regions
        ]
    )


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("a red crown", {"red crown", "crown"}),
        ("wings that are red and orange", {"red wings", "orange wings", "wings"}),
        ("a red crown and belly", {"red crown", "red belly", "crown", "belly"}),
        ("red on its wings", {"red wings", "wings"}),
        ("a very small bird", {"small"}),
    ],
)
def test_a_phrase_claims_each_of_its_traits_of_each_of_its_parts(text, claims):
    (span,) = GROUNDER.finder.spans(text.split())
    assert {" ".join(each).strip() for each in span.claims} == claims


@pytest.mark.parametrize(
    ("text", "held", "left"),
    [
        ("a bird with a red crown and red wings", "crown wings", None),
        ("this bird has a red crown and red wings", "wings", "this bird has red wings"),
        ("it has a red crown and orange belly", "belly", "it has an orange belly"),
        ("this small bird has a red crown", "bird", "this is a small bird"),
        (
            "a red bird with a red crown , red wings",
            "bird wings",
            "this is a red bird with red wings",
        ),
        ("it has red wings and a red", "bird wings", "it has red wings"),
        ("the crown is red and the wings are red", "crown", "it has a crown that is red"),
        ("the wings are red and its belly is red", "wings", "it has wings that are red"),
        ("it is red with a red belly , small wings", "bird wings", "it is red and has small wings"),
        ("it has a red crown and a red crown", "crown", "it has a red crown"),
        ("it has a red crown and a secret belly", "crown belly", "it has a red crown"),
        ("it has a red crown", "wings", ""),
    ],
)
def test_what_no_region_supports_is_left_out(text, held, left):
    found = GROUNDER.ground(text.split(), support_of(held, ""), [0])
    assert as_text(found.words) == (text if left is None else left)


def test_a_phrase_takes_a_shown_window_before_the_whole_photo():
    words = ["it", "has", "a", "red", "crown", ",", "red", "wings", "and", "a", "red", "belly"]
    support = support_of("crown", "wings", "crown wings belly") * [[1], [1], [5]]
    assert [at for _, at in GROUNDER.ground(words, support, [0, 1, 2]).phrases] == [0, 1, 2]
    assert [at for _, at in GROUNDER.ground(words, support, [0, 2]).phrases] == [0, 2, 2]
    assert GROUNDER.ground(words, support, [1]).phrases == [("red wings", 1)]


def test_a_sentence_is_written_again_from_the_word_that_went_wrong():
    choices = [["it"], ["has"], ["a"], ["small", "red"], ["belly", "wings", "crown"]]

    def write(bans):
        return [
            next((word for word in words if (place, word) not in bans), words[0])
            for place, words in enumerate(choices)
        ]

    support = support_of("crown", "")
    assert supported_sentence(write, GROUNDER, support, [0]).phrases == [("small crown", 0)]
    support[0, CLAIMS.index(("small", "crown"))] = -1
    assert supported_sentence(write, GROUNDER, support, [0]).phrases == [("red crown", 0)]
    assert supported_sentence(write, GROUNDER, support, [1]).words == []


@given(
    strategies.lists(
        strategies.sampled_from([*TRAITS, *PARTS, "bird"] * 9 + [*ROLES]), max_size=20
    ),
    strategies.sets(strategies.integers(0, 2)),
    strategies.integers(0, 999),
)
def test_every_trait_and_part_that_is_left_is_in_a_supported_phrase(words, shown, seed):
    support = np.random.default_rng(seed).normal(0.8, 1, (3, len(CLAIMS)))
    found = GROUNDER.ground(words, support, shown)
    rest, phrased = as_text(found.words), []
    for text, region in found.phrases:
        assert region in shown
        assert text in rest
        rest, own = rest.partition(text)[2], text.replace(",", " ,").split()
        phrased += own
        for span in GROUNDER.finder.spans(own):
            assert all(support[region, CLAIMS.index(claim)] > 0 for claim in span.claims)
    for word in (*TRAITS, *PARTS):
        assert found.words.count(word) == phrased.count(word)
