"""Writing CSV in which no name can become a spreadsheet's formula, and reading such names back."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from protolens.runtime.storage import whole_file

_FORMULA = re.compile(r"'*(?:\s*[=+@-]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d+)?")


def guarded(text: str) -> str:
    return f"'{text}" if _is_risky(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_risky(cell[1:]) else cell


def _is_risky(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE_NUMBER.fullmatch(text)


class TableWriter:
    def __init__(self, file: TextIO, header: Sequence[str], names: Iterable[str]) -> None:
        """`names` are those that rows may hold. Excel reads UTF-8 only after a byte order mark."""
        if not all(name.isascii() for name in names):
            file.write("\ufeff")
        self._writer = csv.writer(file)
        self._writer.writerow(header)

    def write(self, row: Iterable[object]) -> None:
        self._writer.writerow(map(_cell, row))


def write_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    with (
        whole_file(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table = TableWriter(file, header, (str(cell) for row in rows for cell in row))
        for row in rows:
            table.write(row)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    return guarded(value) if isinstance(value, str) else value
