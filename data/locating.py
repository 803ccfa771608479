"""Finding the photos that tables of labels name."""

import os
import posixpath
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from protolens.data.files import IMAGE_SUFFIXES
from protolens.data.found import LeftOut, Listed, Listing, some_of
from protolens.data.labels import Labelled
from protolens.data.names import composed, may_be_class, plain_split, split_in
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Split


def as_written(table: str, row: Labelled) -> str:
    """The row's path from the root, if it starts from the table's own folder."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(table), row.path))


def list_tables(root: Path, tables: dict[str, list[Labelled]], images: list[str]) -> Listing:
    """A photo's split is that of its row, else of its table's name, else of its folder."""
    finder, left_out = Finder(root, tables, images), []
    has_train_folder = any(_folder_split(path) == "train" for path in images)
    found: dict[str, list[Listed]] = defaultdict(list)
    for table, rows in tables.items():
        named = split_in(posixpath.basename(table).partition(".")[0])[0]
        for row in rows:
            where = f"({table}, line {row.line})"
            if not (path := row.path and finder.find(table, row, row.split or named)):
                left_out.append(LeftOut(row.path or table, "no such image", where))
            elif not row.label:
                left_out.append(LeftOut(path, "has no label", where))
            else:
                by_folder = _folder_split(path, row.label, has_train_folder)
                split = row.split or (named if named != "train" else None) or by_folder
                found[path].append(Listed(path, row.label, split or "train", row.group))
    photos = []
    for path, listed in found.items():
        if len(labels := sorted({each.label for each in listed})) > 1:
            left_out.append(LeftOut(path, "listed with several labels:", some_of(labels)))
        else:
            # A table of all photos often lies beside one for each split.
            photos.append(max(listed, key=lambda each: ("train", "val", "test").index(each.split)))
    if len({each.split for each in photos}) == 1:
        photos = [replace(each, split="train") for each in photos]
    accounted = found.keys() | {each.file for each in left_out}
    left_out += [LeftOut(path, "in no table of labels") for path in images if path not in accounted]
    return Listing(root, f"labels from {some_of(list(tables))}", photos, left_out)


def _folder_split(path: str, label: str = "", is_sure: bool = True) -> Split | None:
    """Unless it `is_sure` that folders name splits, one such as `valid` is not taken for one."""
    folders = [] if os.path.isabs(path) else path.split("/")[:-1]
    names = (each for each in folders if each != label and (is_sure or not may_be_class(each)))
    return next(filter(None, map(plain_split, names)), None)


def _key(path: str) -> str:
    return composed(path).casefold()


def _endings(path: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    parts = _key(path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


class Finder:
    """A path may lack its first folders or its suffix, or come from another machine."""

    def __init__(self, root: Path, tables: dict[str, list[Labelled]], images: list[str]) -> None:
        self._images, known = images, set(images)
        paths = (as_written(table, row) for table, rows in tables.items() for row in rows)
        self._exact = {path for path in paths if path in known or os.path.isfile(root / path)}

    def find(self, table: str, row: Labelled, split: Split | None) -> str | None:
        if (path := as_written(table, row)) in self._exact:
            return path
        endings = _endings(posixpath.normpath(row.path))
        matches = self._by_ending.get(endings[0]) or next(
            filter(None, map(self._by_path.get, endings)), []
        )
        if split == "train":
            matches = [each for each in matches if _folder_split(each, row.label) != "test"]
        for fits in (
            lambda each: each.startswith(posixpath.dirname(table) + "/"),
            lambda each: _folder_split(each, row.label) == (split or "train"),
            lambda each: f"/{_key(row.label)}/" in f"/{_key(each)}",
        ):
            matches = (matches[1:] and list(filter(fits, matches))) or matches
        if matches[1:]:
            raise UserError(
                f"{table}, line {row.line}: {row.path} could be any of {some_of(matches)}. "
                "Write its whole path, from the table's folder."
            )
        return matches[0] if matches else None

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        """With and without the suffix. A photo that some row names exactly is not on offer."""
        index: dict[str, list[str]] = defaultdict(list)
        for path in self._images:
            if path not in self._exact:
                stem, suffix = posixpath.splitext(key := _key(path))
                for name in (key, stem) if suffix in IMAGE_SUFFIXES else (key,):
                    index[name].append(path)
        return index

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for name, paths in self._by_path.items():
            for ending in _endings(name):
                index[ending] += paths
        return index
