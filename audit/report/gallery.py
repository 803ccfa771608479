"""The report's pictures, as data URIs within a budget of bytes."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from PIL import Image

from protolens.data.photos import Photos
from protolens.runtime.images import open_upright
from protolens.runtime.parallel import in_order
from protolens.runtime.render.canvas import fitted
from protolens.schemas.run import Entry

PHOTO_SIDE, PATCH_SIDE = 400, 168
# Base64 adds a third, and the rest a few megabytes, which leaves the file under 30 MB.
BUDGET = 17_000_000
_BYTES_PER_PIXEL = 0.2
_QUALITIES = (75, 60, 40, 20, 5)

# [left, top, right, bottom] in shares of a photo.
Region = tuple[float, float, float, float]
WHOLE: Region = (0, 0, 1, 1)


class Cut(NamedTuple):
    photo: str  # its hash
    region: Region = WHOLE
    side: int = PATCH_SIDE  # the longer one, where the budget allows it


class Picture(NamedTuple):
    uri: str
    width: int
    height: int


class Album:
    """Numbers the pictures, so that the file holds each once however often it is shown."""

    def __init__(self) -> None:
        self._numbers: dict[Cut, int] = {}
        self._large: set[Cut] = set()

    def add(self, cut: Cut, large: bool = False) -> int:
        """The few `large` ones do not shrink with the number of prototypes."""
        if large:
            self._large.add(cut)
        return self._numbers.setdefault(cut, len(self._numbers))

    def cut(self, photos: Photos, manifest: list[Entry]) -> list[Picture]:
        pictures = cut_all(self._numbers.keys() - self._large, photos, manifest)
        pictures |= cut_all(self._large, photos, manifest, BUDGET // 8)
        return [pictures[cut] for cut in self._numbers]


def region_of(box: Sequence[float], width: int, height: int) -> Region:
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def cut_all(
    cuts: Iterable[Cut], photos: Photos, manifest: list[Entry], budget: int = BUDGET
) -> dict[Cut, Picture]:
    """Each photo is decoded once. The more pictures there are, the smaller each is."""
    by_photo, pixels = defaultdict(set), 0
    for cut in cuts:
        by_photo[cut.photo].add(cut)
        pixels += cut.side**2
    scale = min(1.0, math.sqrt(budget / _BYTES_PER_PIXEL / max(pixels, 1)))
    entries = {entry.hash: entry for entry in manifest if not entry.copy_of}

    def cut_from(photo: str) -> dict[Cut, Picture]:
        picture = open_upright(photos.read(entries[photo]), PHOTO_SIDE, photos.levels)
        return {
            cut: _encode(_crop(picture, cut), cut.side * scale, budget * cut.side**2 / pixels)
            for cut in by_photo[photo]
        }

    done = in_order(cut_from, list(by_photo), "Cutting pictures")
    return {cut: picture for some in done for cut, picture in some.items()}


def _crop(picture: Image.Image, cut: Cut) -> Image.Image:
    shares = zip(cut.region, picture.size * 2, strict=True)
    left, top, right, bottom = (share * side for share, side in shares)
    return picture.crop((int(left), int(top), math.ceil(right), math.ceil(bottom)))


def _encode(picture: Image.Image, side: float, most_bytes: float) -> Picture:
    if max(picture.size) > (most := math.ceil(side)):
        picture = picture.resize(fitted(picture.size, most, most), reducing_gap=2.0)
    picture.info.clear()
    for quality in _QUALITIES:
        file = io.BytesIO()
        picture.save(file, "WEBP", quality=quality, method=2)
        if file.tell() <= most_bytes:
            break
    encoded = base64.b64encode(file.getvalue()).decode()
    return Picture(f"data:image/webp;base64,{encoded}", *picture.size)
