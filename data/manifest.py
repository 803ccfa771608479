"""From a listing to the photos that a run uses: readable, without duplicates, and split."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from protolens.data.listing import Listed, Listing, some_of
from protolens.runtime.images import Pixels, decode, read_file
from protolens.runtime.parallel import in_order
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry

_THUMBNAIL = 24
# Two thumbnails within both of these are one picture, saved or resized again.
_LARGEST_DIFFERENCE, _MEAN_DIFFERENCE = 16, 1.5
_LEAST_TO_HOLD_OUT = 4
_PRIORITY = {"train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class Manifest:
    root: Path
    labels: list[str]
    entries: list[Entry]
    notes: list[str]


@dataclass(frozen=True)
class _Scanned:
    listed: Listed
    hash: str
    thumbnail: Pixels


def build_manifest(listing: Listing) -> Manifest:
    """Refuses, with the cause, a data set that cannot work. The split does not depend on a seed."""
    notes = list(listing.notes)
    _check_classes([photo.label for photo in listing.photos if photo.split == "train"])
    photos = _without_conflicts(_scan(listing, notes), notes)
    labels = _check_classes([each.listed.label for each in photos if each.listed.split == "train"])
    if unknown := sorted({each.listed.label for each in photos} - set(labels)):
        notes.append(f"Left out, since they have no training photo: {some_of(unknown)}.")
    by_label = defaultdict(list)
    for photo in photos:
        by_label[photo.listed.label].append(photo)
    entries = [entry for label in labels for entry in _mark_copies(by_label[label])]
    if copies := [f"{each.path} = {each.copy_of}" for each in entries if each.copy_of]:
        notes.append(f"{len(copies)} duplicates are used once and never scored: {some_of(copies)}.")
    if not any(each.split == "val" and not each.copy_of for each in entries):
        entries = _hold_out(entries)
    counts = Counter(each.label for each in entries if each.split == "train" and not each.copy_of)
    if rare := [label for label in labels if counts[label] < 5]:
        notes.append(f"Expect little of classes with under 5 training photos: {some_of(rare)}.")
    return Manifest(listing.root, labels, sorted(entries, key=lambda each: each.path), notes)


def _check_classes(labels: list[str]) -> list[str]:
    classes = sorted(set(labels))
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        raise UserError(
            f"Training needs readable photos of two classes or more, and found {found}."
        )
    return classes


def _scan(listing: Listing, notes: list[str]) -> list[_Scanned]:
    def scan(photo: Listed) -> _Scanned | str:
        try:
            data = read_file(listing.root / photo.path)
            return _Scanned(
                photo, hashlib.sha256(data).hexdigest(), decode(data, _THUMBNAIL).pixels
            )
        except UserError as error:
            return f"Skipped {photo.path}. {error}"

    results = list(in_order(scan, listing.photos, "Checking photos"))
    notes += [result for result in results if isinstance(result, str)]
    return [result for result in results if not isinstance(result, str)]


def _without_conflicts(photos: list[_Scanned], notes: list[str]) -> list[_Scanned]:
    """Drop a picture that has two labels. A test split has no say over what is trained on."""
    labels = defaultdict(set)
    for photo in photos:
        if photo.listed.split != "test":
            labels[photo.thumbnail.tobytes()].add(photo.listed.label)
    conflicts = {
        photo.listed.path
        for photo in photos
        if len(labels[photo.thumbnail.tobytes()] | {photo.listed.label}) > 1
    }
    if conflicts:
        notes.append(f"Left out, as duplicates in different classes: {some_of(sorted(conflicts))}.")
    return [photo for photo in photos if photo.listed.path not in conflicts]


def _mark_copies(photos: list[_Scanned]) -> list[Entry]:
    """Within one class, the first of each picture is the original: train, then val, then test."""
    from scipy.spatial import KDTree

    photos.sort(key=lambda photo: (_PRIORITY[photo.listed.split], photo.hash))
    thumbnails = np.stack([photo.thumbnail for photo in photos])
    coarse = thumbnails.reshape(len(photos), 3, _THUMBNAIL // 3, 3, -1, 3).mean((2, 4))
    index = KDTree(coarse.reshape(len(photos), -1))
    originals: dict[int, str] = {}
    for number, photo in enumerate(photos):
        if number not in originals:
            near = np.array(
                index.query_ball_point(index.data[number], 2 * _MEAN_DIFFERENCE, p=np.inf)
            )
            apart = np.abs(thumbnails[near].astype(int) - photo.thumbnail).reshape(len(near), -1)
            same = (apart.max(1) <= _LARGEST_DIFFERENCE) & (apart.mean(1) <= _MEAN_DIFFERENCE)
            for copy in near[same & (near > number)]:
                originals.setdefault(copy, photo.listed.path)
    return [
        Entry(**vars(photo.listed), hash=photo.hash, copy_of=originals.get(number))
        for number, photo in enumerate(photos)
    ]


def _hold_out(entries: list[Entry]) -> list[Entry]:
    """A tenth of each class, rising to a fifth in a small set, chosen by hash."""
    by_label = defaultdict(list)
    for entry in entries:
        if entry.split == "train" and not entry.copy_of:
            by_label[entry.label].append(entry)
    share = np.clip(80 / sum(map(len, by_label.values())), 0.1, 0.2)
    held = {
        entry.path
        for members in by_label.values()
        if len(members) >= _LEAST_TO_HOLD_OUT
        for entry in sorted(members, key=lambda each: each.hash)[: round(share * len(members)) or 1]
    }
    if not held:
        raise UserError(
            f"There are too few photos: a class needs {_LEAST_TO_HOLD_OUT} different ones to "
            "spare one for validation, and none has. Twenty for each class is a good start."
        )
    return [
        entry.model_copy(update={"split": "val"}) if entry.path in held else entry
        for entry in entries
    ]
