import os
import time

import pytest
from filelock import FileLock

from protolens.training.features import cache

NOW, DAY = time.time(), 24 * 3600


@pytest.fixture(autouse=True)
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PROTOLENS_CACHE", str(tmp_path))
    monkeypatch.setenv("PROTOLENS_CACHE_GB", "0.00025")


def stored(purpose, name, days_ago):
    """100 KB, of the cap's 250."""
    path = cache.cache_folder(purpose) / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(100_000))
    for each in (path, path.parent):
        os.utime(each, (NOW - days_ago * DAY,) * 2)
    return path


def trim():
    cache.trim(cache.cache_folder("features"), keep_since=NOW)


def test_checkpoints_count_and_only_abandoned_ones_go():
    files = [
        stored("checkpoints", "abandoned/joint.pt", 9),
        stored("checkpoints", "stopped/joint.pt", 2),
        stored("audit", "helper.safetensors", 1),
        stored("features", "key/photo.safetensors", 0.5),
    ]
    trim()
    assert [file.exists() for file in files] == [False, True, False, True]


def test_what_another_job_uses_stays_until_that_job_ends(tmp_path):
    files = [stored("features", f"key/{days}.safetensors", days) for days in (5, 3, 2, 1)]
    with FileLock(tmp_path / "protolens-leases" / f"{NOW - 4 * DAY:.0f}-other.lease"):
        trim()
        assert [file.exists() for file in files] == [False, True, True, True]
    trim()
    assert [file.exists() for file in files] == [False, False, True, True]


def test_a_file_that_vanishes_meanwhile_is_no_error():
    kept = stored("features", "key/photo.safetensors", 1)
    kept.with_name("gone.safetensors").symlink_to("nowhere")
    trim()
    assert kept.exists()
