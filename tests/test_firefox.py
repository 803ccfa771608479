"""The main ways through the page and the report, in a second browser."""

import pytest

from tests.audit.reports import NAMES, mislabelled, opened, written
from tests.browser import OVERFLOW, WIDTHS, firefox
from tests.support import wait_until


@pytest.fixture(scope="module")
def browser():
    with firefox() as running:
        yield running


def find(browser, selector):
    return browser.find_element("css selector", selector)


def click(browser, selector):
    """Clear of the bars that stick to the top and the foot."""
    browser.execute_script(
        "arguments[0].scrollIntoView({block: 'center'})", find(browser, selector)
    )
    find(browser, selector).click()


def assert_fits(browser):
    for width in WIDTHS:
        size = {"width": width, "height": 900}
        browser.browsing_context.set_viewport(browser.current_window_handle, size)
        assert browser.execute_script(f"return [innerWidth, {OVERFLOW} <= 0]") == [width, True]


def test_the_page_explains_contrasts_and_checks(browser, server, photo):
    reply = server.client.post("/predict", content=photo.read_bytes()).json()
    browser.get(server.url)
    find(browser, "#file").send_keys(str(photo))
    assert find(browser, "#result:not([hidden]) #label").text == reply["label"]
    assert_fits(browser)
    click(browser, "#alternatives button")
    assert find(browser, "#contrast h3").text == f"Why not {reply['alternatives'][0]['label']}?"
    click(browser, ".pair")
    click(browser, "#check")
    assert "sent alone" in find(browser, "#likeness:not([hidden])").text
    assert_fits(browser)


def test_the_report_searches_opens_and_goes_back(browser, run_of, tmp_path):
    browser.get(written(mislabelled(opened(run_of("prototree"))[0]), tmp_path))
    assert_fits(browser)
    find(browser, "#search").send_keys("albatross black")
    assert find(browser, ".class:not([hidden]) strong").text == NAMES[0]
    click(browser, ".case .reason a")
    place = browser.execute_script("return scrollY")
    click(browser, "dialog[open] .tick")
    assert "--ban" in find(browser, "#command").text
    browser.back()
    wait_until(lambda: not find(browser, "dialog").is_displayed())
    assert browser.switch_to.active_element == find(browser, ".case .reason a")
    assert browser.execute_script("return scrollY") == pytest.approx(place, abs=1)
