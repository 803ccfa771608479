"""Reading a table as people save it: any separator, a title above the header, empty rows."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from protolens.schemas.errors import UserError

PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image", "photo", "img")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]


def read_table(
    path: Path, columns: Mapping[str, Collection[str]], optional: Collection[str] = ()
) -> list[Row]:
    """The non-empty rows below the header. `columns` gives the headers that each may have."""
    text = _read_text(path)
    required = {name: headers for name, headers in columns.items() if name not in optional}
    for skipped, line in enumerate(io.StringIO(text).readlines(2**16)[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            header = [_plain(cell) for cell in line.split(separator)]
            if all(set(headers) & set(header) for headers in required.values()):
                return _rows(path, text, separator, skipped, columns)
    wanted = " and ".join(
        f"`{name}` (or {', '.join(h for h in headers if h != name)})"
        for name, headers in required.items()
    )
    raise UserError(f"{path} needs a header row with the columns {wanted}.")


def _read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise UserError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).casefold()


def _rows(
    path: Path, text: str, separator: str, skipped: int, columns: Mapping[str, Collection[str]]
) -> list[Row]:
    lines = io.StringIO(text).readlines()[skipped:]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        header = [_plain(cell) for cell in next(reader)]
        places = {
            name: header.index(found)
            for name, headers in columns.items()
            if (found := next((each for each in headers if each in header), None))
        }
        if repeated := [name for name, place in places.items() if header.count(header[place]) > 1]:
            raise UserError(f"{path} has two `{repeated[0]}` columns. Remove or rename one.")
        for values in reader:
            line = skipped + reader.line_num
            if any(value.strip() for value in values[len(header) :]):
                raise UserError(
                    f"{path}, line {line}: more cells than headers. "
                    f"Put quotes around text that holds {separator!r}."
                )
            cells = {name: "".join(values[at : at + 1]).strip() for name, at in places.items()}
            if any(cells.values()) and [_plain(value) for value in values] != header:
                rows.append(Row(line, cells))
    except csv.Error as error:
        raise UserError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    return rows
