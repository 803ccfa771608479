"""What DATA says: each photo's path, label and split. No image is opened here."""

import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from protolens.data.table import PATH_HEADERS, read_table
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Split

IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif")) | {
    ".heic",
    ".heif",
    ".hif",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
}
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_COLUMNS = {
    "path": PATH_HEADERS,
    "label": ("label", "class", "classname", "category", "species", "labels"),
    "split": ("split", "set", "subset"),
}
# Folders that archivers and network drives add.
_LITTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


@dataclass(frozen=True)
class Listed:
    path: str  # from the root, with forward slashes
    label: str
    split: Split


@dataclass(frozen=True)
class Listing:
    root: Path
    photos: list[Listed] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def list_photos(data: Path) -> Listing:
    """Photos outside any named split are listed as `train`."""
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    listing = _list_folders(data) if data.is_dir() else _list_table(data)
    if not listing.photos:
        raise UserError(
            f"{data} has no labelled photos. Put them in one folder for each class, "
            "such as DATA/cat/1.jpg, or list them in a CSV with the columns path and label."
            + "".join(f" {note}" for note in listing.notes)
        )
    listing.photos.sort(key=lambda photo: photo.path)
    return listing


def find_images(folder: Path) -> list[Path]:
    """Image files at any depth, through links, without hidden files."""
    found: list[Path] = []
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if _is_visible(name) and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += [Path(parent, name) for name in files if _is_image(name)]
    return sorted(found)


def some_of(names: list[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def _is_image(name: str) -> bool:
    return _is_visible(name) and os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def _label(name: str) -> str:
    """macOS stores accents apart from their letters; both spellings must be one class."""
    return unicodedata.normalize("NFC", name)


def _list_folders(root: Path) -> Listing:
    listing = Listing(root)
    paths = [path.relative_to(root).parts for path in find_images(root)]
    # An unpacked archive often wraps everything in one more folder.
    depth = 0
    while len({parts[depth] for parts in paths if len(parts) > depth + 1}) == 1:
        below = {parts[depth + 1] for parts in paths if len(parts) > depth + 2}
        is_split = any(parts[depth].lower() in _SPLITS for parts in paths if len(parts) > depth)
        if len(below) < 2 or is_split:
            break
        depth += 1
    tops = {parts[depth] for parts in paths if len(parts) > depth + 1}
    has_splits = any(parts[depth].lower() in _SPLITS for parts in paths if len(parts) > depth + 2)
    if has_splits and (others := sorted(top for top in tops if top.lower() not in _SPLITS)):
        listing.notes.append(f"Left out, since they lie beside the splits: {some_of(others)}.")
    class_depth = depth + has_splits
    stray, nested, misnamed = [], 0, []
    for parts in paths:
        path = "/".join(parts)
        if len(parts) <= class_depth + 1:
            stray.append(path)
        elif path != path.encode(errors="replace").decode():
            misnamed.append(ascii(path))
        elif split := _SPLITS.get(parts[depth].lower()) if has_splits else "train":
            listing.photos.append(Listed(path, _label(parts[class_depth]), split))
            nested += len(parts) > class_depth + 2
    if misnamed:
        raise UserError(f"Rename these files, whose names are not UTF-8: {some_of(misnamed)}.")
    if stray:
        listing.notes.append(f"Left out, since they are in no class folder: {some_of(stray)}.")
    if nested:
        listing.notes.append(f"{nested} photos lie in subfolders; each has its top folder's class.")
    return listing


def _list_table(table: Path) -> Listing:
    listing = Listing(table.parent)
    unlabelled = []
    for row in read_table(table, _COLUMNS, optional=["split"]):
        path = row.cells["path"].replace("\\", "/")
        label = _label(" ".join(row.cells["label"].replace("\0", "").split()))
        split = row.cells.get("split") or "train"
        if not path or not label:
            unlabelled.append(str(row.line))
        elif split.lower() in _SPLITS:
            listing.photos.append(Listed(path, label, _SPLITS[split.lower()]))
        else:
            raise UserError(f"{table}, line {row.line}: split {split!r} is not train, val or test.")
    if unlabelled:
        listing.notes.append(f"Left out, for lack of a path or label: line {some_of(unlabelled)}.")
    spellings: dict[str, str] = {}
    for photo in listing.photos:
        first = spellings.setdefault(photo.label.casefold(), photo.label)
        if first != photo.label:
            raise UserError(
                f"{table} has the labels {first!r} and {photo.label!r}, which differ only in "
                "letter case. Spell them alike, or give them different names."
            )
    if listing.photos and not any((listing.root / each.path).is_file() for each in listing.photos):
        raise UserError(
            f"None of the files in {table} exists, for example {listing.photos[0].path}. "
            "Paths start from the table's own folder."
        )
    return listing
