"""Working folders that outlive no job: if one is killed, the next clears up after it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

PARTIAL = ".partial-"
_LOCK, _DRAFT, _REPLACED = "lock", ".draft", ".replaced"


@contextmanager
def scratch_folder(parent: Path, prefix: str = PARTIAL) -> Iterator[Path]:
    """An empty folder, below `parent` and for this user alone, that goes when the block ends."""
    _sweep_once(parent, prefix)
    scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        with FileLock(scratch / _LOCK):
            # Made only once the lock is held, which is how `sweep` knows that it ever was.
            (scratch / _DRAFT).mkdir()
            yield scratch / _DRAFT
    finally:
        _clear(scratch)


def move_into_place(draft: Path, target: Path) -> None:
    """`draft` has the target's name, in a scratch folder beside it.

    A folder cannot be renamed over another, so the old one waits in the scratch folder.
    """
    if target.exists():
        (replaced := draft.parent.with_name(_REPLACED)).mkdir()
        target.rename(replaced / target.name)
    draft.rename(target)


def sweep(parent: Path, prefix: str = PARTIAL) -> None:
    """Clear the scratch folders whose jobs have died."""
    for draft in parent.glob(f"{prefix}*/{_DRAFT}"):
        # A timeout is an OSError too: that job is alive.
        with suppress(OSError):
            with FileLock(draft.with_name(_LOCK), blocking=False):
                _put_back(draft.parent)
            shutil.rmtree(draft.parent)


# A job may write many thousands of files to one folder.
_sweep_once = lru_cache(1024)(sweep)


def _clear(scratch: Path) -> None:
    _put_back(scratch)
    shutil.rmtree(scratch, ignore_errors=True)


def _put_back(scratch: Path) -> None:
    """Undo a replacement that was stopped between its two renames."""
    if (scratch / _REPLACED).exists():
        for old in (scratch / _REPLACED).iterdir():
            target = scratch.with_name(old.name)
            if (scratch / _DRAFT / old.name).exists() and not target.exists():
                old.rename(target)
