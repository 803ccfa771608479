"""Hashing files, and writing a result whole or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schemas.errors import UserError


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_free(target: Path, marker: str, overwrite: bool) -> None:
    """Refuse a target that holds anything, unless asked to replace one that holds `marker`."""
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
        if target.exists():
            target.rename(scratch / f"{target.name}.replaced")
        draft.rename(target)


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path that replaces `target` if the block ends well."""
    with _scratch_beside(target) as scratch:
        yield scratch / target.name
        os.replace(scratch / target.name, target)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
