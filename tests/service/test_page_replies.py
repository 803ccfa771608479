"""Replies that the shared bundles do not give, on the page. Each is made from real ones."""

import numpy as np
import pytest
from playwright.sync_api import expect

from protolens.schemas.reply import ClosestCall, ForestExplanation, Phrase, Vote
from tests.browser import MARKUP, assert_usable
from tests.service.driving import answer_with, choose, in_pixels, reply_to


def show(page, reply, photo):
    answer_with(page, reply)
    choose(page, photo.read_bytes())
    expect(page.locator("#result")).to_be_visible()


def test_a_model_that_sees_photos_whole_draws_few_boxes_and_a_heat_map(page, server, photo):
    reply = reply_to(server, photo)
    for index, match in enumerate(reply.explanation.matches):
        match.seen = (0, 0, reply.image.width, reply.image.height)
        match.box = (10 + 9 * index, 20, 60 + 9 * index, 70)
    show(page, reply, photo)
    expect(page.locator("#seen")).to_contain_text("The model saw the whole photo")
    boxes = [match.seen, *(each.box for each in reply.explanation.matches)]
    assert in_pixels(page, ".box", reply.model_dump()) == pytest.approx(np.array(boxes[:4]), abs=1)
    expect(page.locator("#legend")).to_contain_text("three matches that add the most")
    page.locator(".row").last.hover()
    assert in_pixels(page, ".box.lit", reply.model_dump())[0] == pytest.approx(boxes[-1], abs=1)
    expect(page.locator("#caption")).to_contain_text("The brighter")
    expect(page.locator("#heat")).to_have_js_property("width", 16)
    page.check("#every-box")
    expect(page.locator(".box:visible")).to_have_count(len(boxes))


def test_a_forest_shows_each_vote_with_its_path_a_step_away(page, server, photo):
    reply = reply_to(server, photo, model="prototree")
    steps = reply.explanation.steps * 2
    given = ((reply.label, 0.8), ("Other", 0.9), (reply.label, 0.4))
    votes = [Vote(label=label, vote=vote, leaf=0, steps=steps) for label, vote in given]
    reply.explanation = ForestExplanation(score=1.2, trees=votes)
    show(page, reply, photo)
    expect(page.locator(".vote h4").nth(1)).to_have_text("Tree B gives 0.90 to Other")
    expect(page.locator("#total .value")).to_have_text(["0.90", "1.20"])
    expect(page.locator(".row:visible")).to_have_count(3)
    page.get_by_role("button", name=f"All {len(steps)} questions").nth(1).click()
    expect(page.locator(".row:visible")).to_have_count(2 + len(steps))
    assert_usable(page)


def test_a_photo_in_which_nothing_was_found_shows_its_closest_calls(page, server, photo):
    reply = reply_to(server, photo)
    del reply.explanation.evidence[2:]
    calls = zip(("crack", "dent"), (0.001, 0.5), reply.explanation.matches, strict=True)
    reply.closest_calls = [ClosestCall(label=a, shortfall=b, match=c) for a, b, c in calls]
    show(page, reply, photo)
    expect(page.locator(".row .title")).to_have_text(["Not crack", "Not dent"])
    expect(page.locator(".row .value")).to_have_text(["-0.001", "-0.50"])
    expect(page.locator("#total")).to_contain_text("Nothing was found")


def test_generated_words_are_marked_and_each_phrase_lights_its_box(page, server, photo):
    reply = reply_to(server, photo)
    first, box = reply.explanation.matches[0].prototype, reply.looked_at[-1]
    first.suggested_name, reply.sentence, reply.review = "red crown", MARKUP, True
    reply.phrases = [Phrase(text=MARKUP, box=box, prototype=first)]
    show(page, reply, photo)
    expect(page.locator("#caution")).to_contain_text("needs review")
    expect(page.locator(".row .title").first).to_have_text('"red crown" (model-written)')
    expect(page.locator("#generated")).to_contain_text("may be wrong")
    expect(page.locator("#generated #sentence")).to_have_text(MARKUP)
    assert_usable(page)
    page.locator(".phrase").focus()
    assert in_pixels(page, ".box.lit", reply.model_dump())[0] == pytest.approx(box, abs=1)
    expect(page.locator(".phrase")).to_contain_text(page.inner_text(".tag.lit"))
