"""A bundle's accuracy on labelled photos that had no part in making it."""

from collections import Counter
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
from protolens.runtime.evaluation import check_classes, score_photos
from protolens.runtime.intervals import describe_accuracy
from protolens.runtime.seen import earlier_uses
from protolens.schemas.errors import UserError
from protolens.schemas.evaluation import Evaluation
from protolens.schemas.seen import Use

_NOT_SCORED: dict[Use | None, str] = {
    "training": "trained on, or a copy",
    "calibration": "used for calibration, or a copy",
}


def evaluate(model: Model | runtime_model.Model | Place, data: Place) -> Evaluation:
    """Score the test split of `data`, else its validation split, else all of it.

    `model` is a loaded model or the path of a bundle. Each distinct photo counts once.
    """
    if not isinstance(model, Model | runtime_model.Model):
        model = load(model)
    runtime = model.runtime if isinstance(model, Model) else model
    listing = list_photos(Path(data))
    splits = {photo.split for photo in listing.photos}
    split = next(each for each in ("test", "val", "train") if each in splits)
    listed = [each for each in listing.photos if each.split == split]
    note(*listing.notes)
    check_classes(runtime, {each.label for each in listed}, note)

    photos, unreadable = scan(listing.root, listed)
    uses = earlier_uses(runtime.bundle, photos)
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
        raise UserError(_nothing_left(runtime, left_out))
    note(*(f"Not scored, as {reason}: {count:,}." for reason, count in left_out.items()))
    entries = grouped_entries(copies, stated_groups(listed, None))
    scored = sorted((each for each in entries if not each.copy_of), key=lambda each: each.path)
    return score_photos(
        runtime, listing.root, scored, "all" if split == "train" else split, left_out
    )


def _nothing_left(model: runtime_model.Model, left_out: Counter[str]) -> str:
    causes = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    message = f"No photo is left to score: {causes}. Give photos that are new to the model."
    for each in model.sidecar.accuracy[:1]:
        if each.accuracy is not None:
            recorded = describe_accuracy(each.accuracy, each.count, each.interval)
            message += f" Its recorded accuracy is {recorded}."
    return message
