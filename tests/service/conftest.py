import pytest

from tests.browser import watched_page


@pytest.fixture
def page(browser, server):
    with watched_page(browser, server.url) as opened:
        opened.goto(server.url)
        yield opened
