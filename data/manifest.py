"""From a listing to the photos that a run uses: readable, without copies, grouped and split."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from protolens.data.copies import Copies, find_copies
from protolens.data.found import LeftOut, Listing, some_of, summarise
from protolens.data.groups import Groups, stated_groups
from protolens.data.scanning import common_levels, scan
from protolens.data.splitting import LEAST_TO_HOLD_OUT, held_out
from protolens.runtime.signatures import to_text
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry
from protolens.schemas.sidecar import Levels


@dataclass(frozen=True)
class Manifest:
    root: Path
    labels: list[str]
    entries: list[Entry]
    notes: list[str]
    levels: Levels | None = None
    layout: str = ""
    left_out: list[LeftOut] = field(default_factory=list)
    has_own_val: bool = False  # the user's, which is never redrawn
    has_own_groups: bool = False


def build_manifest(listing: Listing, group: str | None = None) -> Manifest:
    """Refuses, with the cause, a data set that cannot work. `group` is a regular expression."""
    listed = _classes(
        [each.label for each in listing.photos if each.split == "train"], listing.notes
    )
    stated = stated_groups(listing.photos, group)
    photos, unreadable = scan(listing.root, listing.photos)
    if lost := sorted(set(listed) - {each.label for each in photos if each.split == "train"}):
        paths = {each.path for each in listing.photos if each.label in lost}
        raise UserError(
            f"No training photo of {some_of(lost)} can be read. Mend or remove the class. "
            + " ".join(summarise(each for each in unreadable if each.file in paths))
        )
    left_out = listing.left_out + unreadable
    copies = find_copies(listing.root, photos)
    left_out += copies.left_out
    labels = _classes([at.label for at in copies.kept if at.split == "train"], summarise(left_out))
    known = set(labels)
    left_out += [
        LeftOut(each.path, "no training photo is of its class,", each.label)
        for each in copies.kept
        if each.label not in known
    ]
    entries = [each for each in grouped_entries(copies, stated) if each.label in known]
    has_own_val = any(each.split == "val" and not each.copy_of for each in entries)
    if not has_own_val:
        entries = with_held_out(entries) or _refuse_as_too_few(entries)
    notes = [*listing.remarks, *summarise(left_out)]
    if group is not None and (unmatched := len(listing.photos) - len(stated)):
        notes.append(f"--group does not match {unmatched:,} photos, so each stands alone.")
    if related := related_to_training([each for each in entries if not each.copy_of]):
        notes.append(f"{related:,} photos of your val or test share a group with training photos.")
    counts = Counter(each.label for each in entries if each.split == "train" and not each.copy_of)
    if rare := [label for label in labels if counts[label] < 5]:
        notes.append(f"Expect little of classes with under 5 training photos: {some_of(rare)}.")
    return Manifest(
        listing.root,
        labels,
        sorted(entries, key=lambda each: each.path),
        notes,
        common_levels([each for each in copies.kept if each.split != "test"]),
        listing.layout,
        sorted(left_out, key=lambda each: each.file),
        has_own_val,
        bool(stated),
    )


def grouped_entries(copies: Copies, stated: dict[str, Hashable]) -> list[Entry]:
    """A dropped copy still ties its own group to that of its original."""
    photos = copies.kept + [copy for copy, _ in copies.dropped]
    place = {photo.path: at for at, photo in enumerate(photos)}
    originals = {copy.path: original.path for copy, original in copies.dropped}
    pairs = (*copies.altered, *originals.items())
    groups = Groups(len(photos), ((place[one], place[other]) for one, other in pairs))
    groups.join_alike([stated.get(photo.path) for photo in photos])
    kept = Counter(map(groups.find, range(len(copies.kept))))
    return [
        Entry(
            path=photo.path,
            hash=photo.hash,
            label=photo.label,
            split=photo.split,
            copy_of=originals.get(photo.path),
            group=groups.find(at) if kept[groups.find(at)] > 1 else None,
            signature=to_text(photo.signatures[0]),
        )
        for at, photo in enumerate(photos)
    ]


def with_held_out(entries: list[Entry]) -> list[Entry] | None:
    """Validation drawn afresh from all but the test split. None if no photo can be spared."""
    movable = {each.path: each for each in entries if each.split != "test" and not each.copy_of}
    if not (paths := held_out(list(movable.values()))):
        return None
    return [
        each.model_copy(update={"split": "val" if each.path in paths else "train"})
        if each.path in movable
        else each
        for each in entries
    ]


def related_to_training(entries: list[Entry]) -> int:
    trained_on = {each.group for each in entries if each.split == "train"} - {None}
    return sum(each.split != "train" and each.group in trained_on for each in entries)


def _classes(labels: list[str], notes: list[str]) -> list[str]:
    classes = sorted(set(labels))
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        message = f"Training needs readable photos of two classes or more, and found {found}."
        raise UserError(" ".join([message, *notes]))
    return classes


def _refuse_as_too_few(entries: list[Entry]) -> NoReturn:
    counts = Counter(each.label for each in entries if each.split == "train" and not each.copy_of)
    if max(counts.values()) >= LEAST_TO_HOLD_OUT:
        raise UserError(
            "No group can be spared for validation, since each holds most of some class. A group "
            "should be one part, patient or video, and each class needs several."
        )
    raise UserError(
        f"There are too few photos: a class needs {LEAST_TO_HOLD_OUT} different ones to "
        "spare one for validation, and none has. Twenty for each class is a good start."
    )
