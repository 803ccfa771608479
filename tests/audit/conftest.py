import functools

import pytest

from protolens.audit.subject import Subject
from protolens.training.runs import Run
from tests.audit.planted import train_on, write_data
from tests.browser import watched_page


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Holds `images` and `masks`."""
    folder = tmp_path_factory.mktemp("planted")
    write_data(folder)
    return folder


@pytest.fixture(scope="session")
def planted_run(planted):
    return functools.cache(functools.partial(train_on, planted))


@pytest.fixture(scope="session")
def subject(planted_run):
    return Subject(Run.open(planted_run("tesnet")))


@pytest.fixture(scope="session")
def tree_subject(planted_run):
    return Subject(Run.open(planted_run("prototree")))


@pytest.fixture
def page(browser):
    with watched_page(browser, "file:") as opened:
        yield opened
