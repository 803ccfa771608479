"""Copies of a photo. Only a true one, the same picture saved again or resized, is dropped.

An altered one, which is mirrored, turned or re-exposed, is kept in the original's group. In a
later split than the original it would flatter the score, so there it is dropped too.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageStat

from protolens.data.found import LeftOut
from protolens.data.groups import Groups
from protolens.data.scanning import Scanned
from protolens.runtime.headers import MAX_SIDE
from protolens.runtime.images import Encoded, read_file
from protolens.runtime.parallel import in_order
from protolens.runtime.signatures import likenesses

_ORDER = {"train": 0, "val": 1, "test": 2}
_COMPARED_SIDE = 64
# Mean and largest differences in grey levels. Saving again in the same way changes very little,
# and less than a sensor's noise, so those are compared pixel by pixel.
_SAVED_OTHERWISE, _SAVED_ALIKE = (2.5, 20), (0.4, 16)
# Codecs keep colour less well than brightness.
_CHANNELS = (1, 2, 2)
CONFLICT = "the same picture is in another class:"


@dataclass(frozen=True)
class Copies:
    kept: list[Scanned]
    dropped: list[tuple[Scanned, Scanned]]  # each copy, and its original
    conflicts: list[LeftOut]
    altered: list[tuple[str, str]]  # paths of photos that are both kept

    @property
    def left_out(self) -> list[LeftOut]:
        return self.conflicts + [
            LeftOut(copy.path, _cause(copy, original), original.path)
            for copy, original in self.dropped
        ]


def find_copies(root: Path, photos: list[Scanned]) -> Copies:
    """The first of each picture is the original: train, then val, then test."""
    photos = sorted(photos, key=lambda each: (_ORDER[each.split], each.hash, each.path))
    same, altered = _compare(root, photos)
    conflicts = _conflicts(photos, same)
    original = {at: first for first, *others in same for at in others}
    pairs = [
        (one, other)
        for pair in altered
        for one, other in [sorted(original.get(at, at) for at in pair)]
        if photos[one].label == photos[other].label and not {one, other} & conflicts.keys()
    ]
    for first, *others in Groups(len(photos), pairs).members():
        original |= {at: first for at in others if photos[at].split != photos[first].split}
    gone = original.keys() | conflicts.keys()
    return Copies(
        kept=[photo for at, photo in enumerate(photos) if at not in gone],
        dropped=[
            (photos[at], photos[original.get(first, first)])
            for at, first in sorted(original.items(), key=lambda each: photos[each[0]].path)
            if at not in conflicts
        ],
        conflicts=list(conflicts.values()),
        altered=[(photos[a].path, photos[b].path) for a, b in pairs if not {a, b} & gone],
    )


def _cause(copy: Scanned, original: Scanned) -> str:
    if copy.split == original.split:
        return "a copy of"
    kind = "training" if original.split == "train" else "validation"
    return f"not scored, as it is a copy of the {kind} photo"


def _compare(root: Path, photos: list[Scanned]) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """Sets of true copies, and pairs of altered ones."""
    same = Groups(len(photos))
    by_hash: dict[str, int] = {}
    by_signature: dict[bytes, int] = {}
    suspects, altered = set(), []
    for at, photo in enumerate(photos):
        if (first := by_hash.setdefault(photo.hash, at)) != at:
            same.join(first, at)
        elif (first := by_signature.setdefault(photo.signatures[0].tobytes(), at)) != at:
            # Among a fixed camera's frames, an equal signature is the only sign of a copy.
            suspects.add((first, at))
    if distinct := list(by_signature.values()):
        signatures = np.stack([photos[at].signatures for at in distinct])
        for query, known, turned in likenesses(signatures, signatures[:, 0]):
            if query != known:
                first, second = sorted((distinct[query], distinct[known]))
                altered.append((first, second))
                suspects |= set() if turned else {(first, second)}
    pairs = sorted(suspects)
    verdicts = in_order(lambda pair: _is_same(root, *(photos[at] for at in pair)), pairs)
    for pair, is_same in zip(pairs, verdicts, strict=True):
        if is_same:
            same.join(*pair)
    return same.members(), altered


def _is_same(root: Path, *photos: Scanned) -> bool:
    files = [read_file(root / photo.path) for photo in photos]
    alike = len({Encoded(data, 1).encoding for data in files}) == 1
    values = [value for photo in photos for value in photo.extremes or ()]
    levels = (min(values), max(values)) if len(values) == 4 else None
    if alike:
        pictures = [Encoded(data, MAX_SIDE, levels).upright()[0] for data in files]
    else:
        pictures = [Encoded(data, 4 * _COMPARED_SIDE, levels).upright()[0] for data in files]
        side = max(min(_COMPARED_SIDE, *(min(each.size) // 2 for each in pictures)), 1)
        pictures = [each.resize((side, side), Image.Resampling.BILINEAR) for each in pictures]
    if pictures[0].size != pictures[1].size:
        return False
    apart = ImageStat.Stat(ImageChops.difference(*(each.convert("YCbCr") for each in pictures)))
    found = np.array([apart.mean, [most for _, most in apart.extrema]])
    return bool((found <= np.outer(_SAVED_ALIKE if alike else _SAVED_OTHERWISE, _CHANNELS)).all())


def _conflicts(photos: list[Scanned], same: list[list[int]]) -> dict[int, LeftOut]:
    """A picture with two labels is dropped. A test split has no say over what is trained on."""
    conflicts = {}
    for members in same:
        by_label = defaultdict(list)
        for at in members:
            if photos[at].split != "test" or photos[members[0]].split == "test":
                by_label[photos[at].label].append(photos[at].path)
        for at in members:
            if others := [paths for label, paths in by_label.items() if label != photos[at].label]:
                conflicts[at] = LeftOut(photos[at].path, CONFLICT, others[0][0])
    return conflicts
