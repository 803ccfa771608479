"""Hashing files, and writing a result whole or not at all."""

import errno
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from protolens.runtime.scratch import move_into_place, scratch_folder, sweep
from protolens.schemas.errors import UserError


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(target: Path) -> None:
    """Before the long work whose result goes there."""
    folder = next(each for each in target.resolve().parents if each.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"{target} cannot be written in {folder}: {error.strerror}.") from error


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """A failed write does not say which disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"There is no room for {place}: {error.strerror}. Free some space, or choose another "
            "disk with --out or, for the cache, with PROTOLENS_CACHE."
        ) from error


def check_free(target: Path, marker: str, overwrite: bool) -> None:
    """Refuse a target that holds anything, unless asked to replace one that holds `marker`."""
    check_writable(target)
    # It may bring the target back, if a job was killed while replacing it.
    sweep(target.resolve().parent)
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not (target / marker).is_file():
        raise UserError(
            f"{target} exists and has no {marker}, so it is kept. Choose another --out."
        )
    if not overwrite:
        raise UserError(f"{target} exists. Choose another --out, or add --overwrite.")


@contextmanager
def whole_folder(target: Path, marker: str, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block ends well."""
    check_free(target, marker, overwrite)
    target = target.resolve()
    with _scratch_beside(target) as scratch:
        draft = scratch / target.name
        draft.mkdir()
        yield draft
        check_free(target, marker, overwrite)
        move_into_place(draft, target)


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path that replaces `target` if the block ends well."""
    with _scratch_beside(target) as scratch:
        yield scratch / target.name
        os.replace(scratch / target.name, target)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    with writing_to(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as scratch:
            yield scratch
