"""Masks that an owner gives to training: light where a photo shows what makes its class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
from PIL import Image

from protolens.data.listing import find_images
from protolens.runtime.images import open_upright, read_file
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Box
from protolens.schemas.run import Entry

# A region shows a mask if they share this much of the smaller of the two.
_SHOWN = 0.4
_ENDING = re.compile(r"[ _.-](mask|seg|gt|label)$")


@dataclass(frozen=True)
class Marking:
    files: dict[str, list[Path]] = field(default_factory=dict)  # by the hash of their photo

    @classmethod
    def find(cls, folder: Path, entries: Sequence[Entry]) -> Self:
        """`folder/PART/PATH.png` or `folder/PATH.png` marks the photo whose path ends in PATH."""
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder of masks.")
        photos: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in entries:
            names = _names(PurePosixPath(entry.path))
            for start in range(len(names)):
                photos[names[start:]].append(entry)
        files = defaultdict(list)
        for file in find_images(folder):
            *folders, stem = names = _names(file.relative_to(folder))
            tries = (
                each[start:]
                for start in (0, 1)
                for each in (names, (*folders, _ENDING.sub("", stem)))
            )
            found = next((photos[each] for each in tries if each in photos), [])
            if len({entry.hash for entry in found}) > 1:
                raise UserError(
                    f"The mask {file} could be for {found[0].path} or {found[1].path}. "
                    "Put it in the same subfolders as its photo."
                )
            if found:
                files[found[0].hash].append(file)
        if not any(entry.hash in files for entry in entries if entry.split == "train"):
            example = PurePosixPath(entries[0].path)
            raise UserError(
                f"No mask in {folder} is named after a training photo. That of {example} would be "
                f"{folder / 'defect' / example.with_suffix('.png')}."
            )
        return cls(dict(files))

    def __contains__(self, entry: Entry) -> bool:
        return entry.hash in self.files

    def area(self, entry: Entry, side: int) -> np.ndarray:
        """[side, side]: the marked share of each pixel of the photo, resized to a square."""
        return np.max([mask_area(file, side) for file in self.files[entry.hash]], 0)

    def shown(self, entry: Entry, regions: Sequence[Box | None], canvas: int) -> list[bool]:
        """Whether each region, in pixels of the canvas, shows what is marked."""
        area = self.area(entry, canvas)
        inside = (area[y0:y1, x0:x1] for x0, y0, x1, y1 in filter(None, regions))
        return [bool(each.sum() > _SHOWN * min(each.size, area.sum())) for each in inside]


def mask_area(file: Path, side: int) -> np.ndarray:
    try:
        values = np.asarray(open_upright(read_file(file), 4 * side).convert("RGB")).max(2)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    # Some tools save a mask as 0 and 1, or with a number for each kind of mark.
    least = values.max() / 2 if values.max() > 64 else 0
    marked = Image.fromarray((values > least).astype(np.float32))
    return np.asarray(marked.resize((side, side), Image.Resampling.BOX))


def _names(path: Path | PurePosixPath) -> tuple[str, ...]:
    return tuple(name.casefold() for name in (*path.parent.parts, path.stem))
