"""Real browsers for tests, and names that would show if they were ever taken for markup."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x id="injected">&amp;"\'</script>'
WIDTHS = (320, 390, 860, 1280)
# The controls that are too low for a finger. A link within a sentence may be as low as its line.
_LOW_CONTROLS = """[...document.querySelectorAll("button, select, summary, input")]
    .map(each => each.type === "checkbox" ? each.closest("label") : each)
    .filter(each => each.checkVisibility() && each.getBoundingClientRect().height < 43.5)
    .map(each => each.outerHTML.slice(0, 80))"""
OVERFLOW = """Math.max(...[document.documentElement, ...document.querySelectorAll("dialog[open]")]
    .map(each => each.scrollWidth - each.clientWidth))"""


def _program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"needs {names[0]} on PATH")
    return found


@contextmanager
def chromium():
    program = _program("chromium", "chromium-browser")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@contextmanager
def firefox():
    """Through Selenium, since Playwright can drive only its own build of Firefox."""
    program, driver = _program("firefox-esr", "firefox"), _program("geckodriver")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as running:
        running.implicitly_wait(30)
        yield running


@contextmanager
def watched_page(browser, origin):
    """Fails on a console error, or a request outside `origin`. `page.refusals` allows statuses."""
    page, problems = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.refusals = ()

    def check_message(message):
        expected = any(f"status of {status}" in message.text for status in page.refusals)
        if message.type == "error" and not expected:
            problems.append(message.text)

    def check_request(request):
        if not request.url.startswith((origin, "blob:", "data:")):
            problems.append(request.url)

    page.on("console", check_message)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", check_request)
    try:
        yield page
        assert page.locator("#injected").count() == 0
    finally:
        page.close()
    assert not problems, problems


def fits_a_phone(page):
    page.set_viewport_size({"width": WIDTHS[0], "height": 740})
    return page.evaluate(OVERFLOW) <= 0


def assert_usable(page):
    """The screen fits every width, suits a finger, and passes axe-core in light and in dark."""
    from axe_playwright_python.sync_playwright import Axe

    size = page.viewport_size
    for width, scheme in zip(WIDTHS, ("dark", None, None, "light"), strict=True):
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate(OVERFLOW) <= 0, width
        assert width > 800 or not page.evaluate(_LOW_CONTROLS)
        if scheme:
            page.emulate_media(color_scheme=scheme)
            found = Axe().run(page)
            assert not found.violations_count, found.generate_report()
    page.set_viewport_size(size)
