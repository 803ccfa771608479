"""Reading a table as people save it: any separator, a title above the header, empty rows."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from protolens.data.found import some_of
from protolens.runtime.tables import unguarded
from protolens.schemas.errors import UserError

PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image", "photo", "img")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
# What Excel writes in western locales.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")


class NoHeaderError(UserError):
    """The file is not a table with the columns that were asked for."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    others: dict[str, str]  # the remaining cells, by their headers as written


def read_table(
    path: Path, columns: Mapping[str, Collection[str]], optional: Collection[str] = ()
) -> list[Row]:
    """The non-empty rows below the header. `columns` gives the headers that each may have."""
    text = read_text(path)
    required = {name: headers for name, headers in columns.items() if name not in optional}
    for skipped, line in enumerate(io.StringIO(text).readlines(2**16)[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            header = [_plain(cell) for cell in line.split(separator)]
            if all(set(headers) & set(header) for headers in required.values()):
                return _rows(path, text, separator, skipped, columns)
    wanted = " and ".join(
        f"`{name}` (or {some_of([each for each in headers if each != name])})"
        for name, headers in required.items()
    )
    raise NoHeaderError(f"{path} needs a header row with the columns {wanted}.")


def read_text(path: Path) -> str:
    suffix = path.suffix.lower()
    try:
        with (gzip.open if suffix == ".gz" else open)(path, "rb") as file:
            data = file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None or suffix in SPREADSHEETS:
        raise NoHeaderError(f'{path} is not text that can be read. Save it as "CSV UTF-8".')
    lines = io.StringIO(str(text), newline=None)
    return _as_csv(path, lines) if suffix == ".jsonl" else lines.read()


def _as_csv(path: Path, lines: io.StringIO) -> str:
    """JSON lines, as in the Hub's `metadata.jsonl`."""
    try:
        records = [dict(json.loads(line)) for line in lines if line.strip()]
    except (ValueError, TypeError, RecursionError) as error:
        raise NoHeaderError(f"{path} needs one JSON object on each line: {error}") from error
    headers = dict.fromkeys(key for record in records for key in record)
    writer = csv.DictWriter(text := io.StringIO(), headers)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).casefold()


def _rows(
    path: Path, text: str, separator: str, skipped: int, columns: Mapping[str, Collection[str]]
) -> list[Row]:
    lines = io.StringIO(text).readlines()[skipped:]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        written = next(reader)
        header = [_plain(cell) for cell in written]
        places = {
            name: header.index(found)
            for name, headers in columns.items()
            if (found := next((each for each in headers if each in header), None))
        }
        if repeated := [name for name, place in places.items() if header.count(header[place]) > 1]:
            raise UserError(f"{path} has two `{repeated[0]}` columns. Remove or rename one.")
        rest = {name.strip(): at for at, name in enumerate(written) if at not in places.values()}
        for values in reader:
            line = skipped + reader.line_num
            if any(value.strip() for value in values[len(header) :]):
                raise UserError(
                    f"{path}, line {line}: more cells than headers. "
                    f"Put quotes around text that holds {separator!r}."
                )
            cells, others = (
                {name: unguarded("".join(values[at : at + 1]).strip()) for name, at in each.items()}
                for each in (places, rest)
            )
            if any(cells.values()) and [_plain(value) for value in values] != header:
                rows.append(Row(line, cells, others))
    except csv.Error as error:
        raise UserError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    return rows
