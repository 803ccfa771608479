"""The photos that a table names, in its order, whether or not it has labels."""

import os
from pathlib import Path

from protolens.data.files import IMAGE_SUFFIXES, TABLE_SUFFIXES, walk
from protolens.data.labels import PATH_COLUMN, Labelled
from protolens.data.locating import Finder
from protolens.data.table import SPREADSHEETS, NoHeaderError, read_table, read_text


def is_table(path: Path) -> bool:
    return path.name.lower().endswith((*TABLE_SUFFIXES, *SPREADSHEETS, ".txt"))


def read_paths(table: Path) -> list[Path]:
    """A path starts from the table's folder, or else the working one, or is searched for.

    One that is not found stays in the list, so that it gets its own row and its own error.
    """
    rows = [Labelled(line, text.replace("\\", "/"), "", None, None) for line, text in _cells(table)]
    found = [_existing(table.parent / row.path, Path(row.path)) for row in rows]
    if None in found:
        finder = Finder(table.parent, {table.name: rows}, walk(table.parent).images)
        found = [
            path or table.parent / (finder.find(table.name, row, None) or row.path)
            for path, row in zip(found, rows, strict=True)
        ]
    return [path for path in found if path]


def _cells(table: Path) -> list[tuple[int, str]]:
    try:
        return [(row.line, row.cells["path"]) for row in read_table(table, {"path": PATH_COLUMN})]
    except NoHeaderError:
        # A bare list, as `find` or `dir /b` writes it.
        lines = (line.strip().strip('"') for line in read_text(table).splitlines())
        listed = [(number, line) for number, line in enumerate(lines, 1) if line]
        if not listed or Path(listed[0][1]).suffix.lower() not in IMAGE_SUFFIXES:
            raise
        return listed


def _existing(*paths: Path) -> Path | None:
    return next(filter(os.path.isfile, paths), None)
