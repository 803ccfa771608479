"""Whether a phrase about a part of a bird points at a box that holds CUB's keypoint of it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from protolens.data.table import read_table
from protolens.schemas.reasoning import Box

_EYES, _WINGS = ("left eye", "right eye"), ("left wing", "right wing")
# The words for each part, and its keypoints, of which a box must hold one.
_PARTS = {
    "beak bill": ("beak",),
    "crown": ("crown",),
    "forehead": ("forehead",),
    "head face": ("crown", "forehead", *_EYES),
    "eye eyes eyering eyerings eyebrow eyebrows superciliary": _EYES,
    "throat": ("throat",),
    "nape": ("nape",),
    "neck": ("nape", "throat"),
    "breast chest": ("breast",),
    "belly abdomen underbelly stomach": ("belly",),
    "back": ("back",),
    "wing wings wingbar wingbars primaries secondaries coverts": _WINGS,
    "tail rectrices retrices": ("tail",),
    "feet foot legs tarsus tarsi thighs": ("left leg", "right leg"),
}
_KEYPOINTS = {word: names for words, names in _PARTS.items() for word in words.split()}


class Keypoints:
    def __init__(self, table: Path) -> None:
        """Its columns are image, part, x and y, and it lists only the visible keypoints."""
        self._points: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        for row in read_table(table, {name: [name] for name in ("image", "part", "x", "y")}):
            cells = row.cells
            self._points[cells["image"]][cells["part"]] = float(cells["x"]), float(cells["y"])

    def held(self, photo: str, phrase: str, box: Box) -> bool | None:
        """Whether `box` holds every part that is named, if any is. A hidden part is not held."""
        found = list(self._each_held(photo, phrase, box))
        return all(found) if found else None

    def _each_held(self, photo: str, phrase: str, box: Box) -> Iterator[bool]:
        points, (x0, y0, x1, y1) = self._points[photo], box
        for names in filter(None, map(_KEYPOINTS.get, phrase.replace(",", "").split())):
            visible = (points[name] for name in names if name in points)
            yield any(x0 <= x <= x1 and y0 <= y <= y1 for x, y in visible)
