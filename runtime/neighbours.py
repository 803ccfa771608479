"""Near neighbours among many points, in about linear time."""

from collections.abc import Iterator

import numpy as np

_LEAF, _TREES = 2048, 4


def nearest(queries: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` nearest points of each query, nearest first: indices and distances [Q, count].

    A small set is searched whole. A large one is cut into cells by random planes, several times,
    which seldom parts a point from one that is very near. A place left empty has distance inf.
    """
    both, random = np.concat([points, queries]), np.random.default_rng(0)
    whole = len(queries) * len(points) <= _TREES * _LEAF**2
    indices = np.zeros((len(queries), count), np.int32)
    distances = np.full((len(queries), count), np.inf, np.float32)
    for _ in range(1 if whole else _TREES):
        for cell in [np.arange(len(both))] if whole else _cells(both, random):
            among, asking = cell[cell < len(points)], cell[cell >= len(points)] - len(points)
            if len(among) and len(asking):
                apart = _distances(queries[asking], points[among])
                best = apart.argpartition(min(count, len(among)) - 1, axis=1)[:, :count]
                found, apart = among[best], np.take_along_axis(apart, best, 1)
                known = (found[:, :, None] == indices[asking, None]) & (
                    distances[asking, None] < np.inf
                )
                found = np.hstack([indices[asking], found])
                apart = np.hstack([distances[asking], np.where(known.any(2), np.inf, apart)])
                best = apart.argsort(1, stable=True)[:, :count]
                indices[asking] = np.take_along_axis(found, best, 1)
                distances[asking] = np.take_along_axis(apart, best, 1)
    return indices, distances


def _distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    # Centring keeps the small differences between near points from being rounded away.
    centre = points.mean(0, np.float32)
    queries, points = queries - centre, points - centre
    squared = (queries**2).sum(1)[:, None] + (points**2).sum(1) - 2 * queries @ points.T
    return np.sqrt(squared.clip(0))


def _cells(points: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    depth = max(int(np.ceil(np.log2(len(points) / _LEAF))), 0)
    heights = random.normal(size=(depth, points.shape[1])).astype(np.float32) @ points.T
    cells = [np.arange(len(points))]
    for height in heights:
        ordered = (cell[height[cell].argpartition(len(cell) // 2)] for cell in cells)
        cells = [half for cell in ordered for half in np.array_split(cell, 2)]
    yield from cells
