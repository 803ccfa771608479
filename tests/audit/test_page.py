"""The audit's page, in Chromium."""

import pytest

from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.metrics.page import render_page
from protolens.cli.main import main
from tests.audit.cards import card_of
from tests.browser import MARKUP, WIDTHS, assert_usable


@pytest.fixture(scope="module")
def with_masks(planted_run, planted, tmp_path_factory):
    """A real audit of a model with regions, in which one photo is rechecked."""
    out = tmp_path_factory.mktemp("audit") / "scores"
    command = "audit", "score", planted_run("tesnet", regions=True), planted / "images"
    options = "--masks", planted / "masks", "--photos", 6, "--rechecks", 1, "--effort", 0.1
    assert main([*map(str, (*command, *options)), "--method=lrp", f"--out={out}"]) == 0
    return (out / "score.html").as_uri()


def show(page, card):
    page.set_content(render_page(card, [], [], {each.method: [] for each in card.methods}))


def row(page, name):
    return page.locator(".rows li", has=page.get_by_text(name, exact=True))


def test_the_answer_and_its_caveats_lead_the_page(page, with_masks):
    page.set_viewport_size({"width": 390, "height": 740})
    page.goto(with_masks)
    answer = page.get_by_role("region", name="The answer")
    assert answer.inner_text().startswith("Believe ")
    assert "only 6 photos" in answer.inner_text()
    assert sum(answer.locator("p").bounding_box()[each] for each in ("y", "height")) < 370


def test_masks_fill_in_pointing_and_the_part_scores(page, with_masks):
    page.goto(with_masks)
    table = page.get_by_role("region", name="More measures")
    column = [each.split()[0] for each in table.locator("thead th").all_inner_texts()]
    cells = table.locator("tr", has_text="lrp").locator("th, td").all_inner_texts()
    assert cells[column.index("pointing")].startswith("1.00")
    assert "not measured" not in page.inner_text("main")
    assert page.evaluate("[...document.images].filter(each => each.naturalWidth).length") == 4 * 6
    outside = page.get_by_role("region", name="outside the boxes").locator("tbody tr")
    assert [each.locator("td").first.inner_text()[:4] for each in outside.all()] == ["0.00"] * 3


def test_it_is_usable(page, with_masks):
    page.goto(with_masks)
    assert_usable(page)


def test_a_figure_from_one_photo_says_so_where_it_stands(page, with_masks):
    page.goto(with_masks)
    cells = page.get_by_role("region", name="More measures").locator("tr", has_text="lrp")
    assert cells.inner_text().count("one photo only") == 2
    show(page, card_of({"prototype": [0.4]}))
    for name in ("prototype", "activation change"):
        assert "one photo only" in row(page, name).locator(".figure").inner_text()


def test_every_method_is_described_and_doubt_is_called_not_proven(page):
    card = card_of({name: [0.3, -0.2] for name in METHOD_NAMES})
    show(page, card.model_copy(update={"notes": [MARKUP], "refused": {"cam": MARKUP}}))
    described = page.locator("#ranking p").all_inner_texts()
    assert len(set(described)) == len(METHOD_NAMES)
    assert min(len(each.split()) for each in described) >= 8
    assert "not proven" in row(page, "lrp").inner_text()
    assert "not shown" not in page.inner_text("main").lower()


def test_a_change_over_1_is_not_called_a_share(page):
    show(page, card_of({"prototype": [0.4, 0.5]}))
    text = row(page, "activation change").inner_text()
    assert "1.44" in text
    assert "over 1" in text
    assert "share" not in text


@pytest.mark.parametrize("width", WIDTHS)
def test_nothing_overflows_and_rows_keep_their_names(page, with_masks, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.goto(with_masks)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for table in page.locator(".wide").all():
        table.evaluate("each => each.scrollLeft = each.scrollWidth")
        last = table.locator("tr").last
        name, cell = last.locator("th").bounding_box(), last.locator("td").last.bounding_box()
        assert 0 <= name["x"] < name["x"] + name["width"] <= cell["x"] + 1
        assert cell["x"] + cell["width"] <= width
