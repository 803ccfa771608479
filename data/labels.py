"""What a table of labels says in each row, however its columns are named and filled."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from protolens.data.names import composed, plain_split
from protolens.data.table import PATH_HEADERS, NoHeaderError, Row, read_table
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Split

PATH_COLUMN = (
    *PATH_HEADERS,
    *("filepaths", "filenames", "paths", "images", "imagename", "imagefile", "imagefilename"),
    *("imgpath", "imgname", "fname", "imageid", "imgid", "photoid", "idcode", "name", "id"),
)
_COLUMNS = {
    "path": PATH_COLUMN,
    "label": (
        *("label", "class", "classname", "category", "species", "labels", "labelname", "classes"),
        *("categoryname", "target", "diagnosis", "dx", "breed", "choice", "tag", "tags"),
        *("classid", "categoryid", "labelid", "classlabel"),
    ),
    "split": ("split", "set", "subset"),
    "group": (
        *("group", "groupid", "groups", "patient", "patientid", "subjectid", "lesionid"),
        *("partid", "videoid"),
    ),
}
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n", ""), False),
}
_SPLIT_FLAG = re.compile(r"(?:is|in|for)?(train|val|valid|validation|test)(?:ing)?(?:image|set)?")
_MISSING = re.compile(r"n/?a|<na>|nan|null|undefined|unlabell?ed|\\n|[-?.]+|#[\w/]+[!?]|#n/a", re.I)
_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")
_BETWEEN_LABELS = re.compile(r"""[\s\[\]'"]*(?:[;,|/+&]|^\[|\]$)[\s\[\]'"]*""")


class Labelled(NamedTuple):
    line: int
    path: str
    label: str  # empty if the row has none
    split: Split | None
    group: str | None


def read_labels(table: Path) -> list[Labelled]:
    """Raises `NoHeaderError` if this is not a table of labels at all."""
    try:
        rows, one_hot = read_table(table, _COLUMNS, ["split", "group"]), []
    except NoHeaderError:
        rows = []
        with suppress(UserError):
            rows = read_table(table, _COLUMNS, ["label", "split", "group"])
        if len(one_hot := _flag_columns(rows, for_splits=False)) < 2:
            raise
    flags = _flag_columns(rows, for_splits=True)
    # Whatever its header, a column that holds only the names of splits is the split.
    headers = rows[0].others if rows else {}
    named = [name for name in headers if all(plain_split(row.others[name]) for row in rows)]
    return [
        Labelled(
            row.line,
            row.cells["path"].replace("\\", "/"),
            _label(table, row, one_hot),
            _split(table, row, named, flags),
            group if (group := row.cells.get("group")) and not _MISSING.fullmatch(group) else None,
        )
        for row in rows
    ]


def holds_guesses(table: Path) -> bool:
    """Whether it has the columns of `predict --csv` and `evaluate --rows`."""
    try:
        read_table(table, {name: [name] for name in ("probability", "review", "familiar")})
    except UserError:
        return False
    return True


def check_labels(table: Path, rows: list[Labelled]) -> None:
    """Refuse a label that a program or a person wrote without meaning a class."""
    lines = {row.label: row.line for row in reversed(rows) if row.label}
    parts = {label: [part for part in _BETWEEN_LABELS.split(label) if part] for label in lines}
    uses = Counter(part for each in parts.values() for part in set(each))
    spellings: dict[str, str] = {}
    for label, line in sorted(lines.items(), key=lambda each: each[1]):
        where = f"{table}, line {line}: the label {label!r}"
        is_pythons = label == "None" and sum(each[0].isupper() for each in lines) == 1
        if _MISSING.fullmatch(label) or is_pythons:
            raise UserError(
                f"{where} usually marks a missing value. Empty such cells to leave their photos "
                "out, or give the class another name."
            )
        is_list = any(mark in label for mark in ";|[") and any(uses[at] > 1 for at in parts[label])
        lists = (parts[label], label.split())
        if any(each[1:] and all(part in lines for part in each) for each in lists) or (
            is_list and parts[label][1:]
        ):
            raise UserError(
                f"{where} looks like several labels, and a photo can have only one. Keep one, or "
                "give the combination a name of its own."
            )
        number = _NUMBER.fullmatch(label)
        first = spellings.setdefault(number[1] if number else label.casefold(), label)
        if first != label:
            raise UserError(
                f"{where} differs from {first!r} only in "
                f"{'how the number is written' if number else 'letter case'}. "
                "Spell them alike, or give them different names."
            )


def _plain_flag(header: str) -> Split | None:
    found = _SPLIT_FLAG.fullmatch(re.sub(r"[\W_]", "", header).casefold())
    return plain_split(found[1]) if found else None


def _flag_columns(rows: list[Row], for_splits: bool) -> list[str]:
    """Columns of yes and no, which either mark a split or else a class."""
    return [
        name
        for name in (rows[0].others if rows else {})
        if bool(_plain_flag(name)) == for_splits
        and all(row.others[name].lower() in _FLAGS for row in rows)
        and any(row.others[name] for row in rows)
    ]


def _label(table: Path, row: Row, one_hot: list[str]) -> str:
    marked = [name for name in one_hot if _FLAGS[row.others[name].lower()]]
    if marked[1:]:
        raise UserError(
            f"{table}, line {row.line}: both {marked[0]!r} and {marked[1]!r} are marked, and a "
            "photo can have only one label. Keep one, or add a `label` column."
        )
    text = "".join(marked) or row.cells.get("label", "")
    label = composed(" ".join(text.replace("\0", "").split()))
    # Roboflow's column for photos that nobody has labelled.
    return "" if marked and label.lower() == "unlabeled" else label


def _split(table: Path, row: Row, named: list[str], flags: list[str]) -> Split | None:
    if text := row.cells.get("split") or (row.others[named[0]] if named else ""):
        if split := plain_split(text):
            return split
        raise UserError(f"{table}, line {row.line}: split {text!r} is not train, val or test.")
    marked = {_plain_flag(name): _FLAGS[row.others[name].lower()] for name in flags}
    if marked == {"train": False}:
        return "test"
    return next((split for split, is_marked in marked.items() if is_marked), None)
