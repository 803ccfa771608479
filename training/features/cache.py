"""The user's cache folder, and its size cap."""

import os
from pathlib import Path

import platformdirs

from protolens.schemas.errors import UserError

_DEFAULT_CAP_GB = 20


def cache_folder(purpose: str) -> Path:
    root = os.environ.get("PROTOLENS_CACHE") or platformdirs.user_cache_dir("protolens")
    folder = Path(root, "protolens-" + purpose)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cap_bytes() -> float:
    try:
        return float(os.environ.get("PROTOLENS_CACHE_GB", _DEFAULT_CAP_GB)) * 1e9
    except ValueError:
        raise UserError("PROTOLENS_CACHE_GB must be a number, such as 20.") from None


def trim(folder: Path, keep_since: float) -> None:
    """Delete the least recently used files over the cap, but none used since `keep_since`."""
    files = [(path.stat(), path) for path in folder.rglob("*.safetensors")]
    excess = sum(status.st_size for status, _ in files) - cap_bytes()
    for status, path in sorted(files, key=lambda file: file[0].st_mtime):
        if excess <= 0 or status.st_mtime >= keep_since:
            return
        path.unlink(missing_ok=True)
        excess -= status.st_size
