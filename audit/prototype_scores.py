"""How well prototypes keep to one part, as plain functions on arrays.

A *sighting* is one prototype on one photo of a class that it speaks for; M counts sightings and
Q parts. Places are (x, y) in the papers' frame of 224 x 224, and NaN where a part is not visible.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from protolens.runtime.calibration import Floats
from protolens.training.models.ensemble import Ensemble
from protolens.training.models.head import Head
from protolens.training.models.prototree.head import TreeHead

Flags = NDArray[np.bool_]
Indices = NDArray[np.integer]

FRAME = 224
PART_BOX, PURITY_BOX = 72, 32
_CONSISTENT = 0.8
_PURITY_PHOTOS = 10


def speaks_for(head: Head) -> Flags:
    """[K, P]: a class's own concepts, or in a tree the classes on its questions' present side."""
    if isinstance(head, Ensemble):
        return np.concatenate([speaks_for(member) for member in head.heads], 1)
    if isinstance(head, TreeHead):
        return head.by_column(head.present_classes()).cpu().numpy()
    return head.source_classes().cpu().numpy()


def upsample(maps: Floats) -> Floats:
    """Similarity maps [M, U], row by row, to [M, 224, 224], bicubically."""
    side = round(maps.shape[1] ** 0.5)
    # As two matrix products it is ten times faster than `interpolate`.
    stretch = functional.interpolate(torch.eye(side)[None, None], (FRAME, side), mode="bicubic")
    rows = stretch[0, 0].numpy()
    return rows @ maps.astype(np.float32).reshape(-1, side, side) @ rows.T


def peaks(maps: Floats) -> Floats:
    """The place [M, 2] where each map [M, U] is highest once upsampled."""
    flat = np.zeros(len(maps), int)
    for start in range(0, len(maps), 16):
        flat[start : start + 16] = (
            upsample(maps[start : start + 16]).reshape(-1, FRAME**2).argmax(1)
        )
    return np.stack([flat % FRAME, flat // FRAME], 1).astype(np.float32)


def part_vectors(places: Floats, keypoints: Floats, box: int = PART_BOX) -> Flags:
    """o [M, Q]: whether each keypoint [M, Q, 2] lies in the box around the peak [M, 2]."""
    return np.abs(keypoints - places[:, None]).max(2) <= box / 2


def consistency(places: Floats, keypoints: Floats, prototypes: Indices) -> Floats:
    """For each prototype seen, 1 if some part is in its box on 80% of the photos that show it."""
    shares = _best_share(part_vectors(places, keypoints), _visible(keypoints), prototypes)
    return (shares >= _CONSISTENT).astype(float)


def stability(
    places: Floats, noisy_places: Floats, keypoints: Floats, prototypes: Indices
) -> Floats:
    """For each prototype seen, the share of its photos on which noise leaves o as it was."""
    same = (part_vectors(places, keypoints) == part_vectors(noisy_places, keypoints)).all(1)
    return _totals(same, prototypes) / _totals(np.ones(len(same)), prototypes)


def best_photos(similarities: Floats) -> tuple[Indices, Indices]:
    """Purity's sightings, as (photos, prototypes): each column's 10 highest in [N, P]."""
    photos = np.argsort(-similarities, 0, kind="stable")[:_PURITY_PHOTOS]
    return photos.ravel(), np.tile(np.arange(similarities.shape[1]), len(photos))


def purity(places: Floats, keypoints: Floats, prototypes: Indices, parts: list[str]) -> Floats:
    """For each prototype seen, the largest share of its 32 px patches that hold one part."""
    merged = np.array([_without_side(part) for part in parts])
    groups = merged[:, None] == np.unique(merged)
    inside = part_vectors(places, keypoints, PURITY_BOX)
    return _best_share(inside @ groups, _visible(keypoints) @ groups, prototypes)


def distinctiveness(places: Floats) -> float:
    """1 - the mean pairwise IoU of the boxes around one photo's peaks [M, 2], for M > 1."""
    low, high = ((places + sign * PART_BOX / 2).clip(0, FRAME) for sign in (-1, 1))
    one, other = np.triu_indices(len(places), 1)
    sides = np.minimum(high[one], high[other]) - np.maximum(low[one], low[other])
    shared, areas = sides.clip(0).prod(1), (high - low).prod(1)
    return float(1 - (shared / (areas[one] + areas[other] - shared)).mean())


def _without_side(part: str) -> str:
    words = part.casefold().replace("_", " ").replace("-", " ").split()
    return " ".join(word for word in words if word not in ("left", "right"))


def _visible(keypoints: Floats) -> Flags:
    return ~np.isnan(keypoints[..., 0])


def _best_share(inside: Flags, visible: Flags, prototypes: Indices) -> Floats:
    return (_totals(inside, prototypes) / _totals(visible, prototypes).clip(1)).max(1)


def _totals(values: np.ndarray, prototypes: Indices) -> Floats:
    """Sums over the sightings of each prototype that has any, in ascending order."""
    seen, rows = np.unique(prototypes, return_inverse=True)
    totals = np.zeros((len(seen), *values.shape[1:]))
    np.add.at(totals, rows, values)
    return totals
