"""`make check-deploy` runs the check_*.py files, which need root and several programs."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def bundle(bundle_of):
    """The one that BUNDLE names, or else a tiny one."""
    return Path(os.environ.get("BUNDLE") or bundle_of("tesnet")).resolve()
