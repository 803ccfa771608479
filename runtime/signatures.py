"""A few numbers by which a photo is recognised, also when resized, turned or re-exposed.

Each is the size of a random sum of the edges in a 16 x 16 grey thumbnail. The signs, the
brightness and the colours are thrown away, so the picture cannot be drawn from them.
"""

import base64
import hashlib
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from protolens.runtime.neighbours import nearest

# Stored signatures depend on these two, and on `_projection`.
LENGTH, _SIDE = 64, 16
THUMBNAIL = 4 * _SIDE
ORIENTATIONS = 8
# Different photos lie over 0.5 apart, a copy within 0.05, and a re-exposed one within 0.3.
_FARTHEST_COPY, _NEAREST_STRANGER = 0.33, 0.5
# More look-alikes than this are a fixed camera's scene, and not copies of one photo.
_CROWD = 6


class Likeness(NamedTuple):
    query: int
    known: int
    turned: bool  # or mirrored


def signatures(thumbnail: Image.Image) -> np.ndarray:
    """[ORIENTATIONS, LENGTH], the upright picture's first. A blank picture's are zero."""
    grey = np.asarray(thumbnail.convert("L"), np.float32).reshape(_SIDE, 4, _SIDE, 4).mean((1, 3))
    sizes = abs((grey - grey.mean()).ravel() @ _projection()).reshape(ORIENTATIONS, LENGTH)
    return (sizes / np.linalg.norm(sizes, axis=1, keepdims=True).clip(1e-6)).astype(np.float16)


def to_text(signature: np.ndarray) -> str:
    return base64.b64encode(signature.astype("<f2").tobytes()).decode()


def from_text(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2")


def likenesses(queries: np.ndarray, known: np.ndarray) -> list[Likeness]:
    """The queries [Q, ORIENTATIONS, LENGTH] that look like copies of known photos [K, LENGTH]."""
    reach = _reach(known)
    indices, distances = nearest(queries.reshape(-1, LENGTH), known, _CROWD)
    rows, places = np.nonzero(distances < reach[indices])
    turned: dict[tuple[int, int], bool] = {}
    for row, index in zip(rows.tolist(), indices[rows, places].tolist(), strict=True):
        turned.setdefault((row // ORIENTATIONS, index), row % ORIENTATIONS > 0)
    return [Likeness(*pair, is_turned) for pair, is_turned in turned.items()]


def _reach(known: np.ndarray) -> np.ndarray:
    """How near each known photo its copy must be: nearer than another photo comes by chance.

    That shrinks as its neighbours come closer. In most sets a wide gap parts a photo's copies from
    all else. A fixed camera's frames have none, and may well coincide, so there it shrinks more.
    """
    if len(known) <= _CROWD:
        return _FARTHEST_COPY * known.any(1)
    distances = nearest(known, known, _CROWD + 1)[1].clip(max=1)
    crowding = distances[:, -1]
    beyond_copies = np.where(distances > _FARTHEST_COPY, distances, crowding[:, None]).min(1)
    share = 0.7 * crowding if np.median(beyond_copies) > _NEAREST_STRANGER else 0.05
    return (share * crowding).clip(max=_FARTHEST_COPY) * known.any(1)


@cache
def _projection() -> np.ndarray:
    """[_SIDE², ORIENTATIONS x LENGTH]. Made from a hash, since NumPy's streams may change."""
    stream = hashlib.shake_128(b"protolens").digest(2 * _SIDE * (_SIDE - 1) * LENGTH)
    signs = (np.frombuffer(stream, np.uint8) % 2 * 2.0 - 1).reshape(2, _SIDE - 1, _SIDE, LENGTH)
    # A sum of differences between neighbours is itself a sum of pixels.
    down, across = np.diff(signs, axis=1, prepend=0, append=0)
    weights = down + across.swapaxes(0, 1)
    views = [np.rot90(each, turns) for each in (weights, weights[:, ::-1]) for turns in range(4)]
    return np.stack(views, 2).reshape(_SIDE**2, -1).astype(np.float32)
