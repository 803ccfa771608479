"""One tiny data set, and a run, a bundle and a server made from it, shared by all tests."""

import functools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from protolens.data.drawn import write_drawn_set
from protolens.export.bundling import export_run
from protolens.runtime.engines.choice import has_gpu
from protolens.runtime.model import Model
from protolens.training.runs import Run
from tests.browser import chromium
from tests.support import KINDS, serving, tiny_recipe, train_tiny

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROTOLENS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Public data sets, where TEST_DATA names their folder."""
    if not (folder := os.environ.get("TEST_DATA")):
        pytest.skip("set TEST_DATA to run the tests on public data")
    return Path(folder)


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Holds `images`, `masks` and `captions.csv`."""
    folder = tmp_path_factory.mktemp("data") / "drawn"
    write_drawn_set(folder, train=16, test=4, classes=4)
    return folder


@pytest.fixture(scope="session")
def photo(drawn):
    return drawn / "images/test/Ardel/000.jpg"


@pytest.fixture(scope="session", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def run_of(drawn, tmp_path_factory):
    """The folder of a kind's run, made on first use. Tests must not change it."""

    @functools.cache
    def make(kind):
        folder = tmp_path_factory.mktemp("runs") / kind
        train_tiny(drawn / "images", folder, tiny_recipe(kind))
        return folder

    return make


@pytest.fixture(scope="session")
def bundle_of(run_of, tmp_path_factory):
    """The folder of a kind's bundle, which is named after the kind."""

    @functools.cache
    def make(kind):
        run, folder = Run.open(run_of(kind)), tmp_path_factory.mktemp("bundles") / kind
        return export_run(run, run.photos(), folder, kind).folder

    return make


@pytest.fixture(scope="session")
def model(bundle_of, kind):
    return Model(bundle_of(kind))


@pytest.fixture(scope="session")
def server(bundle_of, tmp_path_factory):
    """Serves both kinds, `tesnet` first."""
    with serving(tmp_path_factory.mktemp("server"), *map(bundle_of, KINDS)) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running
