"""A bundle's accuracy on labelled photos that had no part in making it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from protolens.data.copies import find_copies
from protolens.data.found import summarise
from protolens.data.groups import stated_groups
from protolens.data.listing import list_photos
from protolens.data.manifest import grouped_entries
from protolens.data.scanning import scan
from protolens.models import Model, load
from protolens.notes import note
from protolens.runs import Place
from protolens.runtime import model as runtime_model
from protolens.runtime.evaluation import Exam, check_classes, score_photos
from protolens.runtime.intervals import describe_accuracy
from protolens.runtime.seen import earlier_uses
from protolens.runtime.storage import check_writable
from protolens.schemas.errors import UserError
from protolens.schemas.evaluation import Evaluation
from protolens.schemas.seen import Use

type AnyModel = Model | runtime_model.Model | Place

_NOT_SCORED: dict[Use | None, str] = {
    "training": "trained on, or a copy",
    "calibration": "used for calibration, or a copy",
}


def evaluate(
    model: AnyModel, data: Place, *, rows: Place | None = None, overwrite: bool = False
) -> Evaluation:
    """Score the test split of `data`, else its validation split, else all of it.

    `model` is a loaded model or the path of a bundle. Each distinct photo counts once.
    `rows` names a CSV file to write, with a row for each photo that is scored.
    """
    if table := None if rows is None else Path(rows):
        _check_free(table, overwrite)
    runtime = runtime_of(model)
    return score_photos(runtime, exam_for([runtime], Path(data)), table)


def runtime_of(model: AnyModel) -> runtime_model.Model:
    if isinstance(model, runtime_model.Model):
        return model
    return (model if isinstance(model, Model) else load(model)).runtime


def exam_for(models: Sequence[runtime_model.Model], data: Path) -> Exam:
    """Without the photos that any of the models was made with."""
    listing = list_photos(data)
    splits = {photo.split for photo in listing.photos}
    split = next(each for each in ("test", "val", "train") if each in splits)
    listed = [each for each in listing.photos if each.split == split]
    note(*listing.notes)
    for model in models:
        check_classes(model, {each.label for each in listed}, note)

    photos, unreadable = scan(listing.root, listed)
    by_model = zip(*(earlier_uses(model.bundle, photos) for model in models), strict=True)
    uses = [next((use for use in _NOT_SCORED if use in own), None) for own in by_model]
    if split == "val" and "calibration" in uses:
        # Asked for by name, and reported under that name.
        note("The model was calibrated on these validation photos. A test split is a fairer check.")
        uses = [None if use == "calibration" else use for use in uses]
    new = [photo for photo, use in zip(photos, uses, strict=True) if use is None]
    copies = find_copies(listing.root, new)
    note(*summarise(unreadable + copies.left_out))
    left_out = Counter(_NOT_SCORED[use] for use in uses if use)
    left_out += Counter(unreadable=len(unreadable), duplicates=len(new) - len(copies.kept))
    if not copies.kept:
        raise UserError(_nothing_left(models[-1], left_out))
    note(*(f"Not scored, as {reason}: {count:,}." for reason, count in left_out.items()))
    entries = grouped_entries(copies, stated_groups(listed, None))
    scored = sorted((each for each in entries if not each.copy_of), key=lambda each: each.path)
    return Exam(listing.root, scored, "all" if split == "train" else split, dict(left_out))


def _check_free(table: Path, overwrite: bool) -> None:
    if table.is_dir():
        raise UserError(f"{table} is a folder. Give --rows a file name, such as rows.csv.")
    if table.exists() and not overwrite:
        raise UserError(f"{table} exists. Choose another --rows, or add --overwrite.")
    check_writable(table)


def _nothing_left(model: runtime_model.Model, left_out: Counter[str]) -> str:
    causes = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    message = f"No photo is left to score: {causes}. Give photos that are new to the model."
    for each in model.sidecar.accuracy[:1]:
        if each.accuracy is not None:
            recorded = describe_accuracy(each.accuracy, each.count, each.interval)
            message += f" Its recorded accuracy is {recorded}."
    return message
