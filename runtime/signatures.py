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
# Different photos lie about 0.85 apart, a copy within 0.05, and a re-exposed one within 0.3.
_FARTHEST_COPY = 0.33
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
    """The queries [Q, ORIENTATIONS, LENGTH] that look like copies of known photos [K, LENGTH].

    How near a copy must be shrinks fast as a known photo's own neighbours come closer. A fixed
    camera's frames, which differ by little more than noise, are then not copies of each other.
    """
    crowding = nearest(known, known, _CROWD + 1)[1][:, -1]
    reach = np.minimum(0.7 * crowding**2, _FARTHEST_COPY) * known.any(1)
    indices, distances = nearest(queries.reshape(-1, LENGTH), known, _CROWD)
    rows, places = np.nonzero(distances < reach[indices])
    turned: dict[tuple[int, int], bool] = {}
    for row, index in zip(rows.tolist(), indices[rows, places].tolist(), strict=True):
        turned.setdefault((row // ORIENTATIONS, index), row % ORIENTATIONS > 0)
    return [Likeness(*pair, is_turned) for pair, is_turned in turned.items()]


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
