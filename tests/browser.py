"""Real Chromium for tests, and names that would show if they were ever taken for markup."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x id="injected">&amp;"\'</script>'


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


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
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth") <= 360
