"""The rectangles of a table, and what is said of them."""

from hypothesis import given
from hypothesis import strategies as st

from protolens.runtime.explain.kinds import word
from protolens.runtime.explain.places import SEEN_ALONE, SEEN_WHOLE, placed_table
from protolens.schemas.reply import ImageSize, Match, PrototypeRef
from protolens.schemas.wording import Row
from tests.runtime.test_wording import asked

LEFT, RIGHT, WHOLE = (0, 0, 50, 40), (30, 10, 80, 50), (0, 0, 100, 80)
PATCH = PrototypeRef(id=0, name=None, label="wren", patch=None)


def table_of(boxes, seen=None):
    matches = [Match(prototype=PATCH, similarity=0, box=box, seen=seen or box) for box in boxes]
    rows = [Row(title="", emphasis="minor" if index else "strong") for index in range(len(boxes))]
    return placed_table("", rows, [], matches, ImageSize(width=100, height=80))


@given(st.lists(st.sampled_from([LEFT, RIGHT, WHOLE]), min_size=1, max_size=12))
def test_each_rectangle_stands_once_with_exactly_its_rows(boxes):
    places = table_of(boxes).places
    assert [place.box for place in places] == sorted(set(boxes))
    for place in places:
        runs = [each.split("-") for each in place.label.partition(":")[0].split(", ")]
        named = [index for run in runs for index in range(int(run[0]) - 1, int(run[-1]))]
        assert named == place.rows == [i for i, box in enumerate(boxes) if box == place.box]
        assert (place.emphasis == "strong") == (0 in place.rows)


def test_a_wide_look_is_named_in_its_row_on_the_photo_and_in_words():
    assert table_of([LEFT, RIGHT]).seen == SEEN_ALONE
    table = table_of([LEFT, LEFT, LEFT, WHOLE, LEFT])
    assert [place.label for place in table.places] == ["1-3, 5", "4: the whole photo"]
    assert [row.remark for row in table.rows] == ["", "", "", "whole photo", ""]
    assert "row 4 comes from that wide look" in table.seen


def test_a_model_that_sees_photos_whole_says_so():
    table = table_of([LEFT, RIGHT], seen=WHOLE)
    assert table.seen == SEEN_WHOLE
    assert [place.label for place in table.places] == ["1", "Seen: the whole photo", "2"]


def test_a_question_with_several_patches_says_that_it_shows_the_closest():
    reply = asked(0.9, 0.5)
    assert "closest" not in word(reply).explanation.rows[0].remark
    reply.explanation.steps[0].patches = 8
    assert word(reply).explanation.rows[0].remark.endswith("the closest of 8 patches")
