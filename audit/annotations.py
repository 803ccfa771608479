"""Where things are on a photo: keypoints from a table, or masks from a folder."""

import math
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from protolens.audit.prototype_scores import FRAME, Flags
from protolens.data.table import PATH_HEADERS, read_table
from protolens.runtime.calibration import Floats
from protolens.runtime.images import open_upright, read_file
from protolens.schemas.errors import UserError

_COLUMNS = {"image": PATH_HEADERS, "part": ("part", "keypoint", "name"), "x": ("x",), "y": ("y",)}


class Keypoints:
    """A table of image, part, x and y, in pixels of the upright photo.

    Paths start from the table's own folder, or from `root`, the folder of the photos.
    """

    def __init__(self, table: Path, root: Path | None = None) -> None:
        self._starts = [table.parent, *([root] if root else [])]
        self._points: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        for row in read_table(table, _COLUMNS):
            try:
                place = float(row.cells["x"]), float(row.cells["y"])
            except ValueError:
                place = math.nan, math.nan
            if not math.isfinite(sum(place)):
                raise UserError(f"{table}, line {row.line}: x and y must be numbers.")
            self._points[os.path.normpath(row.cells["image"])][row.cells["part"]] = place
        self.parts = sorted({part for points in self._points.values() for part in points})

    def covers(self, photo: Path) -> bool:
        return bool(self._find(photo))

    def places(self, photo: Path, width: int, height: int) -> Floats:
        """[Q, 2] in the frame of 224 x 224, and NaN for a part that is not listed."""
        points = self._find(photo)
        places = np.array([points.get(part, (math.nan, math.nan)) for part in self.parts])
        return places * (FRAME / width, FRAME / height)

    def region(self, photo: Path, width: int, height: int) -> Flags:
        """[224, 224]: the pixels that are known to lie on the object."""
        places = self.places(photo, width, height)
        x, y = places[~np.isnan(places[:, 0])].clip(0, FRAME - 1).astype(int).T
        region = np.zeros((FRAME, FRAME), bool)
        region[y, x] = True
        return region

    def _find(self, photo: Path) -> dict[str, tuple[float, float]]:
        names = [os.path.abspath(photo), *(os.path.relpath(photo, each) for each in self._starts)]
        return next((self._points[name] for name in names if name in self._points), {})


class Masks:
    """`FOLDER/PART/PATH.png`, light on the part, for the photo at `root/PATH`.

    A part without a file is absent from that photo.
    """

    def __init__(self, folder: Path, root: Path) -> None:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder of masks.")
        self._folder, self._root = folder, root
        self.parts = sorted(
            each.name for each in folder.iterdir() if each.is_dir() and each.name[0] != "."
        )

    def covers(self, photo: Path) -> bool:
        return any(self._file(part, photo).is_file() for part in self.parts)

    def read(self, photo: Path, side: int = FRAME) -> Flags:
        """[Q, side, side]."""
        masks = np.zeros((len(self.parts), side, side), bool)
        for index, part in enumerate(self.parts):
            if (file := self._file(part, photo)).is_file():
                try:
                    picture = open_upright(read_file(file), side).convert("L")
                except UserError as error:
                    raise UserError(f"{file}: {error}") from error
                # Half the highest value, since some tools save a mask as 0 and 1.
                values = np.asarray(picture.resize((side, side), Image.Resampling.NEAREST))
                masks[index] = values > np.asarray(picture).max() / 2
        return masks

    def places(self, photo: Path, width: int, height: int) -> Floats:
        """Each part's centre as its keypoint [Q, 2]."""
        return np.array(
            [
                np.argwhere(mask).mean(0)[::-1] if mask.any() else (math.nan, math.nan)
                for mask in self.read(photo)
            ]
        )

    def region(self, photo: Path, width: int, height: int) -> Flags:
        return self.read(photo).max(0)

    def _file(self, part: str, photo: Path) -> Path:
        return (self._folder / part / os.path.relpath(photo, self._root)).with_suffix(".png")


Annotations = Keypoints | Masks
