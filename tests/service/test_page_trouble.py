"""When a request of the page fails, it says what failed, keeps its answer and can try again."""

import pytest
from playwright.sync_api import expect

from tests.browser import assert_usable, watched_page
from tests.service.driving import choose, explain


@pytest.fixture
def page(browser, server):
    with watched_page(browser, server.url) as opened:
        opened.refusals = (400, 415, 422, 502)
        opened.goto(server.url)
        yield opened


def fail_once(page, address):
    page.route(address, lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"), times=1)


def test_no_failure_costs_the_answer_on_the_screen(page, server, photo):
    explain(page, server, photo.read_bytes())
    answer, alert = page.inner_text("#summary"), page.get_by_role("alert")

    def assert_kept(*texts):
        for text in texts:
            expect(alert).to_contain_text(text)
        expect(page.locator("#summary")).to_be_visible()
        expect(page.locator("#summary")).to_have_text(answer)

    fail_once(page, "**/render?*")
    page.click("#save")
    assert_kept("The picture was not saved.", "status 502")
    with page.expect_download():
        page.click("#retry")

    fail_once(page, "**/predict?*")
    page.locator("#alternatives button").first.click()
    assert_kept("Why not", "has no answer")
    page.click("#retry")
    expect(page.locator("#contrast h3")).to_be_visible()
    expect(alert).to_be_hidden()

    fail_once(page, "**/predict?*")
    page.select_option("#model", "prototree")
    assert_kept("There is no answer for photo.jpg.")
    expect(page.locator("#model")).to_have_value("tesnet")

    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.setData("text/plain", "some words");
        document.dispatchEvent(new DragEvent("drop", {dataTransfer}));
    }""")
    assert_kept("That was not a file.")

    choose(page, b"plain words", "notes.jpg")
    assert_kept("no answer for notes.jpg", "Choose a photo in one", "still shows photo.jpg")
    expect(page.locator("#retry")).to_be_hidden()

    choose(page, photo.read_bytes()[:900], "cut.jpg")
    assert_kept("cut.jpg. The file is cut off or damaged. Save the photo again")


def test_a_failed_list_of_models_is_called_that(page, server):
    fail_once(page, "**/models")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("The list of models could not be loaded.")
    assert_usable(page)
    page.click("#retry")
    expect(page.locator("#about")).to_contain_text("tesnet, a TesNet, knows Ardel")


def test_a_request_that_hangs_comes_to_an_end(page, photo):
    page.clock.install()
    page.route("**/predict?*", lambda route: None, times=1)
    with page.expect_request("**/predict?*"):
        choose(page, photo.read_bytes())
    page.clock.fast_forward("02:00")
    expect(page.get_by_role("alert")).to_contain_text("took too long")
    page.click("#retry")
    expect(page.locator("#result")).to_be_visible()
