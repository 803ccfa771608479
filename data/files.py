"""Every file below a folder, sorted into images, tables and the rest."""

import os
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from protolens.data.found import LeftOut
from protolens.runtime.images import has_image_header

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .avif .heic .heif .hif .tif .tiff .bmp .gif "  # noqa: SIM905
    ".ppm .pgm .pbm .pnm".split()
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".7z", ".rar")
# Pictures that cannot be read. A camera's raw file can pass for a TIFF of its small preview.
_UNSUPPORTED = (
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".jp2", ".jxl", ".svg", ".psd", ".exr", ".tga", ".pcx"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".raw", ".npy", ".fits"),
    *(".mp4", ".mov", ".avi", ".mkv", *ARCHIVE_SUFFIXES),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".jsonl")
# What archivers, network drives and file managers add.
_LITTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini", "lost+found")
UNSUPPORTED = "an archive, or a kind of picture that is not supported"


@dataclass(frozen=True)
class Files:
    """Paths start from the root, and have forward slashes."""

    images: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    unreachable: list[LeftOut] = field(default_factory=list)  # each may be a folder of photos


def walk(root: Path, only: Container[str] | None = None) -> Files:
    """At any depth, and through links. `only` names the folders to enter, each ending in `/`."""
    files, waiting = Files(), [""]
    visited: dict[str, str] = {}
    while waiting:
        folder = waiting.pop()
        if (first := visited.setdefault(os.path.realpath(root / folder), folder)) != folder:
            files.left_out.append(LeftOut(folder, "the same folder as", first or "./"))
            continue
        try:
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except OSError as error:
            files.unreachable.append(
                LeftOut(folder or "./", "cannot be read:", str(error.strerror))
            )
            continue
        if folder and not entries:
            files.left_out.append(LeftOut(folder, "an empty folder"))
        below = [f"{folder}{each.name}/" for each in entries if _sort(each, folder, files)]
        waiting += [each for each in reversed(below) if only is None or each in only]
    files.images.sort()
    return files


def find_images(folder: Path) -> list[Path]:
    """Image files at any depth, through links, without hidden files."""
    return sorted(folder / path for path in walk(folder).images)


def _sort(entry: os.DirEntry[str], folder: str, files: Files) -> bool:
    """File the entry where it belongs, unless it is a folder to enter."""
    path, name = folder + entry.name, entry.name.lower()
    if name.startswith(".") or entry.name in _LITTER:
        files.left_out.append(LeftOut(path, "hidden, or added by the system"))
    elif os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
        return True
    elif os.path.splitext(name)[1] in IMAGE_SUFFIXES:
        files.images.append(path)
    elif entry.is_symlink() and not os.path.exists(entry.path):
        files.unreachable.append(LeftOut(path, "a broken link to", os.readlink(entry.path)))
    elif name.endswith(_UNSUPPORTED):
        files.left_out.append(LeftOut(path, UNSUPPORTED))
    elif entry.is_file() and name.endswith(TABLE_SUFFIXES):
        files.tables.append(path)
    elif entry.is_file() and has_image_header(Path(entry.path)):
        files.images.append(path)
    else:
        files.left_out.append(LeftOut(path, "not an image"))
    return False
