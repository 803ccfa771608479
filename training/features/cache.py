"""The user's cache folder, and its size cap."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock, Timeout

from protolens.schemas.errors import UserError

_DEFAULT_CAP_GB = 20
# Seconds for which a stopped job's checkpoints wait to be resumed, however full the cache is.
_RESUMABLE = 3 * 24 * 3600


class _Item(NamedTuple):
    used: float
    size: int
    path: Path


def cache_folder(purpose: str) -> Path:
    root = os.environ.get("PROTOLENS_CACHE") or platformdirs.user_cache_dir("protolens")
    folder = Path(root, "protolens-" + purpose)
    folder.mkdir(parents=True, exist_ok=True)
    _lease(folder.parent)
    return folder


def cap_bytes() -> float:
    try:
        return float(os.environ.get("PROTOLENS_CACHE_GB", _DEFAULT_CAP_GB)) * 1e9
    except ValueError:
        raise UserError("PROTOLENS_CACHE_GB must be a number, such as 20.") from None


def trim(folder: Path, keep_since: float) -> None:
    """Bring the whole cache that `folder` is part of under the cap, least recently used first.

    It keeps what was used since `keep_since`, or since any job that still runs began.
    """
    root = folder.parent
    with FileLock(_leases(root) / "turn"):
        keep_since = min([keep_since, *_running_since(root)])
        items = sorted(_items(root))
        excess = sum(item.size for item in items) - cap_bytes()
        for used, size, path in items:
            if excess <= 0 or used >= keep_since:
                return
            if not path.is_dir():
                path.unlink(missing_ok=True)
            elif used < time.time() - _RESUMABLE:
                shutil.rmtree(path, ignore_errors=True)
            else:
                continue
            excess -= size


def _items(root: Path) -> Iterator[_Item]:
    """A job's checkpoints go together, as each stage builds on the last."""
    jobs = root.glob("protolens-checkpoints/*/")
    for path in (*jobs, *root.glob("protolens-*/**/*.safetensors")):
        # Another job may finish with a file at any time.
        with suppress(FileNotFoundError):
            parts = [each.stat() for each in (path, *path.rglob("*"))]
            yield _Item(max(p.st_mtime for p in parts), sum(p.st_size for p in parts), path)


def _leases(root: Path) -> Path:
    return root / "protolens-leases"


@cache
def _lease(root: Path) -> FileLock:
    """A file that this process keeps locked until it ends, however it ends."""
    name = f"{time.time():.0f}-{secrets.token_hex(4)}.lease"
    lease = FileLock(_leases(root) / name, thread_local=False)
    with FileLock(_leases(root) / "turn"):
        lease.acquire()
    return lease


def _running_since(root: Path) -> Iterator[float]:
    for file in _leases(root).glob("*.lease"):
        try:
            FileLock(file).acquire(blocking=False).lock.release()
            file.unlink(missing_ok=True)
        except Timeout:
            # File times are coarser than the clock.
            yield float(file.name.partition("-")[0]) - 3
