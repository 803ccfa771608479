"""Reading and searching the report, in Chromium."""

import functools
import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from protolens.audit.report.held_out import examine
from protolens.audit.report.nearest import NEIGHBOURS
from protolens.cli.main import main
from tests.audit.reports import NAMES, changed, doubled, mislabelled, opened, written
from tests.browser import MARKUP, assert_usable, fits_a_phone


@pytest.fixture(scope="module")
def awkward(run_of, tmp_path_factory):
    """A kind's run with many mistakes and a class that is never predicted, and its report."""

    @functools.cache
    def make(kind):
        run = changed(mislabelled(opened(run_of(kind))[0]), never_predicted=NAMES[1:2])
        return run, written(run, tmp_path_factory.mktemp("report"))

    return make


def test_the_command_writes_one_whole_report(page, run_of, kind, tmp_path, capsys):
    record, out = opened(run_of(kind))[0].record, tmp_path / "new/report.html"
    command = ["report", str(run_of(kind)), "--out", str(out)]
    assert main(command) == 0
    assert "holds whole training" in capsys.readouterr().err
    assert main(command) == 1
    assert list(out.parent.iterdir()) == [out]

    page.goto(out.as_uri())
    expect(page.locator("header")).to_contain_text("holds whole training")
    expect(page.locator("#accuracy")).to_have_text(f"{record.stages[-1].accuracy:.1%}")
    expect(page.locator("#stages tr")).to_have_count(len(record.stages) + 2)
    expect(page.locator("#seen")).to_contain_text(f"{record.held_out.looks:.1f} looks a photo")
    expect(page.locator("#marks")).to_have_count(0)
    page.click("#unfold")
    links = page.locator("a[href^='#/prototype-']").evaluate_all("all => all.map(e => e.hash)")
    assert set(links) == {f"#/prototype-{each.id}" for each in record.prototypes}
    page.evaluate(
        "Promise.all([...document.images].map(each => (each.loading = 'eager', each.decode())))"
    )
    page.click("#fold")
    expect(page.locator("#classes img:visible")).to_have_count(0)
    page.goto(f"{out.as_uri()}#prototype-{record.prototypes[3].id}")
    expect(page.locator("dialog img")).to_have_count(2 + NEIGHBOURS)


def test_mistakes_are_explained_and_names_stay_text(page, awkward, run_of, kind):
    run, address = awkward(kind)
    found = examine(run, opened(run_of(kind))[1])
    chances = [each.reply.probability for each in found.mistakes]
    assert chances == sorted(chances, reverse=True)

    page.goto(address)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#never")).to_contain_text(NAMES[1])
    expect(page.locator(".class:has(.flag)")).to_have_attribute("data-label", NAMES[1])
    expect(page.locator(".case .wrong")).to_have_text([e.reply.label for e in found.mistakes])
    expect(page.locator("#confusions")).to_contain_text(found.mistakes[0].reply.label)
    expect(page.locator(".suspects .likelier").first).to_be_visible()
    expect(page.locator("#error-trade .in-use")).to_contain_text(f"{found.review.reviewed:.1%}")
    own = found.counts[found.review.misses[0].label]
    expect(page.locator(".miss-trade + p").first).to_contain_text(f"shares of {own} photo")
    for case in page.locator(".case").all():
        assert 1 <= case.locator(".box").count() <= 3
        if kind == "prototree":
            expect(case.locator(".parting")).to_contain_text(f"The wrong turn: {NAMES[0]} needed")
            continue
        tables = (
            each.locator(".value").all_inner_texts() for each in case.locator(".tables > *").all()
        )
        won, lost = ([*map(Decimal, each)] for each in tables)
        assert (sum(won[:-1]), sum(lost[:-1])) == (won[-1], lost[-1])
        assert won[-1] >= lost[-1]
    assert_usable(page)
    page.locator(".case .photo .zoom").first.click()
    assert page.locator("dialog img").bounding_box()["width"] > 600


def test_going_back_from_a_prototype_keeps_the_place_and_the_focus(page, awkward):
    page.goto(awkward("tesnet")[1])
    link, dialog = page.locator(".case .reason a").last, page.get_by_role("dialog")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    for leave in (page.go_back, lambda: page.keyboard.press("Escape"), page.go_back):
        link.click()
        expect(dialog).to_contain_text(f"Prototype #{link.get_attribute('href').split('-')[1]}")
        leave()
        expect(dialog).to_be_hidden()
        expect(link).to_be_focused()
        page.wait_for_url(lambda url: "#" not in url)
        assert page.evaluate("scrollY") == place
    page.evaluate("location.hash = '#/prototype-0'")
    expect(dialog.get_by_role("heading")).to_have_text(f"Prototype #0 {MARKUP}")
    assert_usable(page)
    page.evaluate("location.hash = '#/prototype-999'")
    expect(dialog).to_contain_text("This run has no prototype #999.")


def test_the_search_shows_what_it_finds(page, awkward, kind):
    page.goto(awkward(kind)[1])
    classes = page.locator(".class[open]:visible")
    searches = {
        "sparrow": NAMES[2:],
        "Brewer's blackbird": NAMES[1:2],
        "albatross black": NAMES[:1],
    }
    for query, names in searches.items():
        page.fill("#search", query)
        assert [each.get_attribute("data-label") for each in classes.all()] == names
        expect(classes.first.locator("img").first).to_be_in_viewport()
    page.fill("#search", "#12")
    expect(page.locator(".card:visible")).to_have_attribute("data-id", "12")
    assert "Black_<wbr>footed" in page.inner_html("#reasoning")
    assert not re.search(r"\d\.<wbr>\d", page.inner_html("#reasoning"))
    page.fill("#search", "no such class")
    expect(page.locator("#found")).to_have_text("Found 0 classes.")


def test_a_tree_can_be_followed_from_a_class_to_its_leaf_and_its_questions(page, awkward):
    run, address = awkward("prototree")
    page.goto(address)
    counts = [
        text.split()[0] for text in page.locator(".leaf small", has_text="right,").all_inner_texts()
    ]
    assert sum(map(int, counts)) == len(run.record.photos("val"))

    asked = [node.prototypes for node in run.record.decision.nodes]
    assert any(asked.count(each) > 1 for each in asked)
    expect(page.locator("#outline")).to_contain_text("again, as a second chance")

    follow = page.locator(".way a", has_text="Follow").first
    follow.click()
    expect(page.locator(".leaf:focus")).to_contain_text(NAMES[0])
    expect(page.locator(".leaf:focus")).to_be_in_viewport()
    expect(page.locator(".taken")).to_have_count(int(follow.inner_text().split()[2]))
    page.locator("#outline").get_by_role("link", name="Question 1", exact=True).click()
    titles = ["A typical yes", "The weakest yes", "The nearest no", "A typical no"]
    expect(page.locator(".examples b")).to_have_text(titles)
    assert_usable(page)


def test_an_ensemble_has_a_report(page, run_of, kind, tmp_path):
    page.goto(written(mislabelled(doubled(opened(run_of(kind))[0])), tmp_path))
    case = page.locator(".case").first
    if kind == "tesnet":
        expect(page.locator("header")).to_contain_text("The sum of 2 TesNets")
        expect(page.locator(".card:visible")).to_have_count(20)
        expect(page.get_by_role("checkbox", name="Ban")).to_have_count(0)
    else:
        expect(page.locator("#outline > .tree")).to_have_count(2)
        expect(case.locator("h5").last).to_contain_text("Tree B gives")
        assert fits_a_phone(page)
        case.locator(".reason:visible").last.get_by_text("of the tree").click()
        expect(page.locator("#detail-title")).to_contain_text("Question B")
