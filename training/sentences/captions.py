"""A table of captions, matched to the training photos of a run."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from protolens.data.listing import IMAGE_SUFFIXES, some_of
from protolens.data.table import PATH_HEADERS, read_table
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry, RunRecord
from protolens.training.sentences.vocabulary import split_words

_COLUMNS = {
    "image": (*PATH_HEADERS, "imagename", "imagefile", "imageid"),
    "caption": ("caption", "captions", "sentence", "description", "text", "comment"),
}
_HELD_OUT_FOLDERS = ("test", "testing", "val", "valid", "validation", "dev")


@dataclass(frozen=True)
class Captions:
    of_photo: dict[Entry, list[list[str]]]  # training photos only, each caption as words
    notes: list[str]


def read_captions(table: Path, record: RunRecord) -> Captions:
    finder, training = PhotoFinder(record), {each.path: each for each in record.photos("train")}
    found: dict[Entry, list[list[str]]] = defaultdict(list)
    left_out: dict[str, list[str]] = defaultdict(list)
    held_out = 0
    for row in read_table(table, _COLUMNS):
        name, words = row.cells["image"], split_words(row.cells["caption"])
        photos = finder.find(name)
        if len(photos) != 1 or not words:
            cause = "name several images" if photos else "match no image"
            cause = "have no caption" if len(photos) == 1 else cause
            left_out[cause].append(f"line {row.line} ({name})")
        elif (
            photos[0].split == "train" and (path := photos[0].copy_of or photos[0].path) in training
        ):
            found[training[path]].append(words)
        else:
            held_out += 1
    notes = [
        f"Rows that {cause}: {len(rows)}, at {some_of(rows, 3)}."
        for cause, rows in left_out.items()
    ]
    if held_out:
        notes.append(f"Rows left unused, being of validation or test photos: {held_out}.")
    if not found:
        hint = f"Name each photo by its path in DATA, such as {next(iter(training))}."
        raise UserError(" ".join([f"{table} has no caption of a training photo.", *notes, hint]))
    if silent := sorted(set(record.labels) - {each.label for each in found}):
        notes.append(f"Expect wrong sentences for classes without a caption: {some_of(silent)}.")
    used = f"{sum(map(len, found.values()))} captions of {len(found)} of {len(training)}"
    ordered = {each: found[each] for each in training.values() if each in found}
    return Captions(ordered, [f"Using {used} training photos.", *notes])


class PhotoFinder:
    """Finds a photo by its path in DATA, by the end of that path, or below another root."""

    def __init__(self, record: RunRecord) -> None:
        # From the strictest spelling to the loosest.
        self._indices = [_Index(record, key) for key in (str, str.casefold, _without_suffix)]

    def find(self, name: str) -> Sequence[Entry]:
        return next((found for index in self._indices if (found := index.find(name))), ())


class _Index:
    def __init__(self, record: RunRecord, key: Callable[[str], str]) -> None:
        self._key = key
        self._whole: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in record.manifest:
            parts = self._parts(entry.path)
            self._whole[parts].append(entry)
            for start in range(1, len(parts)):
                self._endings[parts[start:]].append(entry)
        self._root = Path(record.data).name.casefold()

    def find(self, name: str) -> Sequence[Entry]:
        parts = self._parts(name)
        if found := self._whole.get(parts) or self._endings.get(parts):
            return found
        for start in range(1, len(parts)):
            # With DATA/train as the root, test/cat/1.jpg is another photo than cat/1.jpg.
            above = parts[start - 1].casefold()
            if parts[start:] in self._whole and (
                above == self._root or above not in _HELD_OUT_FOLDERS
            ):
                return self._whole[parts[start:]]
        return ()

    def _parts(self, name: str) -> tuple[str, ...]:
        path = posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))
        return tuple(self._key(path).split("/"))


def _without_suffix(path: str) -> str:
    stem, suffix = posixpath.splitext(path.casefold())
    return stem if suffix in IMAGE_SUFFIXES else path.casefold()
