"""Recognising the photos that a bundle was trained or calibrated on, which no score may count."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import TypeAdapter

from protolens.runtime.bundle import Bundle
from protolens.runtime.signatures import from_text, likenesses
from protolens.schemas.run import Entry
from protolens.schemas.seen import SeenPhoto, Use

SEEN = "seen.json"
_HASH_DIGITS = 16
# A bundle of format 1 has only the hashes, and only those of its training photos.
_FILE = TypeAdapter(list[SeenPhoto | str])


class Candidate(Protocol):
    @property
    def hash(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def signatures(self) -> np.ndarray: ...


def write_seen(
    folder: Path, labels: list[str], manifest: list[Entry], fitted_on_val: bool = False
) -> None:
    """A copy counts as its original does. Of the test split, only such copies are recorded."""
    splits = {entry.path: entry.split for entry in manifest if not entry.copy_of}
    classes = {label: index for index, label in enumerate(labels)}
    photos: dict[str, SeenPhoto | str] = {}
    for entry in sorted(manifest, key=lambda each: (each.hash, bool(each.copy_of))):
        if (split := splits.get(entry.copy_of or entry.path, "train")) != "test":
            photo = SeenPhoto(
                hash=entry.hash[:_HASH_DIGITS],
                use="calibration" if split == "val" and not fitted_on_val else "training",
                label=classes[entry.label],
                signature=None if entry.copy_of else entry.signature,
            )
            photos.setdefault(photo.hash, photo)
    (folder / SEEN).write_bytes(_FILE.dump_json(list(photos.values()), exclude_none=True))


def earlier_uses(bundle: Bundle, photos: Sequence[Candidate]) -> list[Use | None]:
    """For each photo, what it, or a photo of its class that it is a copy of, was used for."""
    stored = _FILE.validate_json(bundle.read(SEEN))
    seen = [SeenPhoto(hash=each) if isinstance(each, str) else each for each in stored]
    by_hash = {each.hash: each.use for each in seen}
    uses = [by_hash.get(photo.hash[:_HASH_DIGITS]) for photo in photos]
    others = [index for index, use in enumerate(uses) if use is None]
    signed = [(each, from_text(each.signature)) for each in seen if each.signature]
    if others and signed:
        queries = np.stack([photos[index].signatures for index in others])
        for query, known, _ in likenesses(queries, np.stack([each for _, each in signed])):
            index, original = others[query], signed[known][0]
            is_same_class = bundle.sidecar.labels[original.label or 0] == photos[index].label
            if is_same_class and uses[index] != "training":
                uses[index] = original.use
    return uses
