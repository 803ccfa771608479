"""The folder's `labels.csv`. It alone says which photos are labelled, so a person may edit it."""

from collections.abc import Collection
from pathlib import Path

from protolens.data.labels import Labelled, check_labels
from protolens.data.names import composed
from protolens.data.table import read_table
from protolens.runtime.tables import write_table
from protolens.schemas.errors import NotFoundError, UserError
from protolens.schemas.feedback import Feedback

LABELS = "labels.csv"

type Rows = list[dict[str, str]]


def read_rows(table: Path) -> Rows:
    """With any columns that a person has added."""
    rows = read_table(table, {"path": ["path"], "label": ["label"]}) if table.exists() else []
    return [row.cells | row.others for row in rows]


def write_label(table: Path, rows: Rows, path: str, label: str) -> None:
    if not any(row["path"] == path for row in rows):
        rows = [*rows, {"path": path}]
    rows = [row | {"label": label} if row["path"] == path else row for row in rows]
    header = list(dict.fromkeys(name for row in rows for name in row))
    write_table(table, header, [[row.get(name) for name in header] for row in rows])


def checked_label(feedback: Feedback, known: Collection[str]) -> str:
    """A slip of the finger must not become a class, nor make the table unusable."""
    if feedback.label in known:
        return feedback.label
    if not feedback.new_class:
        raise NotFoundError(
            f'No model has the label {feedback.label!r}. For a new class, add "new_class": true.'
        )
    label = composed(" ".join(feedback.label.split()))
    if not label or not label.isprintable():
        raise UserError("A label must be printable text.")
    rows = [Labelled(0, "", name, None, None) for name in known]
    try:
        check_labels(Path(LABELS), [*rows, Labelled(1, "", label, None, None)])
    except UserError as error:
        raise UserError(f"That cannot be a new class: {str(error).partition(': ')[2]}") from None
    return label
