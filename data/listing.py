"""What DATA says: each photo's path, label and split, by its folders or by its tables.

What is not understood is never dropped in silence, and never becomes a class: it is left out
with its reason, or DATA is refused with the cause.
"""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from protolens.data.files import (
    ARCHIVE_SUFFIXES,
    IMAGE_SUFFIXES,
    UNSUPPORTED,
    Files,
    find_images,
    walk,
)
from protolens.data.folders import list_folders
from protolens.data.found import LeftOut, Listed, Listing, some_of, summarise
from protolens.data.labels import Labelled, check_labels, holds_guesses, read_labels
from protolens.data.locating import as_written, list_tables
from protolens.data.masks import find_masks
from protolens.data.names import are_numbered, composed
from protolens.data.table import NoHeaderError
from protolens.schemas.errors import UserError

__all__ = ["IMAGE_SUFFIXES", "Listed", "Listing", "find_images", "list_photos", "some_of"]

_GUESSES = re.compile(r"submission|sample_?sub|predict", re.IGNORECASE)


def list_photos(data: Path) -> Listing:
    """Photos outside any named split are listed as `train`. Only possible masks are decoded."""
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    listing = _list_folder(data) if data.is_dir() else _list_file(data)
    if not listing.photos:
        raise UserError(
            f"{data} has no labelled photos. Put them in one folder for each class, "
            "such as DATA/cat/1.jpg, or list them in a CSV with the columns path and label."
            + "".join(f" {note}" for note in listing.notes)
        )
    paths = (photo.path for photo in listing.photos)
    if misnamed := [
        ascii(path) for path in paths if path != path.encode(errors="replace").decode()
    ]:
        raise UserError(f"Rename these files, whose names are not UTF-8: {some_of(misnamed)}.")
    listing.photos.sort(key=lambda photo: photo.path)
    listing.left_out.sort(key=lambda each: each.file)
    return listing


def _list_file(table: Path) -> Listing:
    name, root = table.name, table.parent
    if name.lower().endswith(ARCHIVE_SUFFIXES):
        raise UserError(f"{table} is an archive. Unpack it, and give the folder as DATA.")
    if table.suffix.lower() in IMAGE_SUFFIXES or not table.is_file():
        raise UserError(f"{table} is neither a folder of labelled photos nor a table of labels.")
    rows = read_labels(table)
    check_labels(table, rows)
    paths = [as_written(name, row) for row in rows if row.path]
    # The table may lie in a home folder, which is searched only if the paths call for it.
    exact = all(os.path.isfile(root / path) for path in paths)
    folders = {path[: slash.end()] for path in paths for slash in re.finditer("/", path)}
    images = walk(root, folders if exact else None).images
    masks = [] if exact else find_masks(root, images)
    listing = list_tables(root, {name: rows}, _without(images, masks))
    if paths and not listing.photos and any(row.label for row in rows):
        raise UserError(
            f"None of the files in {table} can be used. Paths start from the table's own folder, "
            f"or give the folder that holds the table and the photos. {' '.join(listing.notes)}"
        )
    return _with_left_out(listing, masks)


def _list_folder(root: Path) -> Listing:
    files = walk(root)
    if files.unreachable:
        raise UserError(
            f"{root / files.unreachable[0].file} may hold photos, but it is out of reach "
            f"({files.unreachable[0].reason}). Mend or remove it."
        )
    masks = find_masks(root, files.images)
    images = _without(files.images, masks)
    by_folders = _attempt(lambda: list_folders(root, images))
    classes = (
        {each.label for each in by_folders.photos} if isinstance(by_folders, Listing) else set()
    )
    # A faulty table does not stand in the way of folders that plainly are the classes.
    tables, unused = _read_tables(root, files.tables, len(classes) < 2 or are_numbered(classes))
    others = [*masks, *unused, *files.left_out]
    by_tables = list_tables(root, tables, images) if tables else Listing(root, "")
    if by_tables.photos and not (
        isinstance(by_folders, Listing) and _prevail(by_folders, by_tables)
    ):
        for name, rows in tables.items():
            check_labels(root / name, rows)
        return _with_left_out(by_tables, others)
    if isinstance(by_folders, UserError):
        raise UserError(" ".join([str(by_folders), *summarise(unused)]))
    _check_for_lost_classes(by_folders, files)
    cause = "not used, as the folders name the classes" if classes else "labels no image here"
    return _with_left_out(by_folders, others + [LeftOut(name, cause) for name in tables])


def _attempt[Result](work: Callable[[], Result]) -> Result | UserError:
    try:
        return work()
    except UserError as error:
        return error


def _read_tables(
    root: Path, names: list[str], strict: bool
) -> tuple[dict[str, list[Labelled]], list[LeftOut]]:
    tables, unused = {}, []
    for name in names:
        if _GUESSES.search(posixpath.basename(name)):
            unused.append(LeftOut(name, "a table of guesses, by its name"))
        elif holds_guesses(root / name):
            unused.append(LeftOut(name, "a table of a model's guesses, by its columns"))
        elif isinstance(rows := _attempt(partial(read_labels, root / name)), list):
            tables[name] = rows
        elif isinstance(rows, NoHeaderError):
            unused.append(LeftOut(name, "a table without the columns path and label"))
        elif strict:
            raise rows
        else:
            unused.append(LeftOut(name, "a table that cannot be used.", str(rows)))
    return tables, unused


def _prevail(by_folders: Listing, by_tables: Listing) -> bool:
    """Whether the folders are the classes, although there is a table too."""
    folders = {each.path: each.label for each in by_folders.photos}
    if len(classes := set(folders.values())) < 2:
        return False
    pairs = [(folders[each.path], each.label) for each in by_tables.photos if each.path in folders]
    if len(pairs) == len(folders) and all(folder == label for folder, label in pairs):
        return False  # The table says the same, and may add groups and splits.
    is_by_class = len(set(pairs)) == len({folder for folder, _ in pairs})
    if is_by_class or 2 * len(pairs) < len(folders) or classes & {label for _, label in pairs}:
        return True
    if are_numbered(classes):
        return False
    raise UserError(
        f"{by_folders.root} has folders ({some_of(sorted(classes))}) and also "
        f"{by_tables.layout}, and they differ. To use a table, give it as DATA. To use the "
        "folders, move the table away."
    )


def _check_for_lost_classes(listing: Listing, files: Files) -> None:
    """Refuse a folder beside the classes whose pictures are all of a kind that cannot be read."""
    places = {
        photo.path[: f"/{composed(photo.path)}".find(f"/{photo.label}/")]
        for photo in listing.photos
    }
    used = {path[: slash.end()] for path in files.images for slash in re.finditer("/", path)}
    for each in files.left_out:
        folder = posixpath.dirname(each.file)
        beside = f"{posixpath.dirname(folder)}/".removeprefix("/") in places
        if each.cause == UNSUPPORTED and folder and beside and f"{folder}/" not in used:
            raise UserError(
                f"{listing.root / folder} looks like a class, but has no image that can be read: "
                f"{each.file} is {UNSUPPORTED}. Unpack or convert its files, or move it away."
            )


def _without(images: list[str], masks: list[LeftOut]) -> list[str]:
    paths = {each.file for each in masks}
    return [path for path in images if path not in paths]


def _with_left_out(listing: Listing, more: list[LeftOut]) -> Listing:
    """A table may name, and so use, a file that would otherwise be left out."""
    used = {photo.path for photo in listing.photos}
    return replace(listing, left_out=listing.left_out + [at for at in more if at.file not in used])
