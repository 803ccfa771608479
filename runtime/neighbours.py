"""Near neighbours among many points, in about linear time."""

from collections.abc import Iterator

import numpy as np

_TREES, _PAIRS_AT_ONCE = 4, 2**22


def nearest(
    queries: np.ndarray, points: np.ndarray, count: int, cell: int = 2048
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` nearest points of each query, nearest first: indices and distances [Q, count].

    A small set is searched whole. A large one is cut into cells by random planes, several times,
    which seldom parts a point from one that is very near. A place left empty has distance inf.
    """
    indices = np.full((len(queries), count), -1, np.int32)
    distances = np.full((len(queries), count), np.inf, np.float32)
    for asking, among in _blocks(queries, points, cell):
        apart = _distances(queries[asking], points[among])
        best = apart.argpartition(min(count, len(among)) - 1, axis=1)[:, :count]
        is_known = (among[best][:, :, None] == indices[asking, None]).any(2)
        apart = np.where(is_known, np.inf, np.take_along_axis(apart, best, 1))
        found = np.hstack([indices[asking], among[best]])
        apart = np.hstack([distances[asking], apart])
        best = apart.argsort(1, stable=True)[:, :count]
        indices[asking] = np.take_along_axis(found, best, 1)
        distances[asking] = np.take_along_axis(apart, best, 1)
    return indices, distances


def _blocks(
    queries: np.ndarray, points: np.ndarray, cell: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Indices of some queries, and of the points to compare them with."""
    is_small = len(queries) * len(points) <= _TREES * cell**2
    everything = [np.arange(len(points) + len(queries))]
    for members in everything if is_small else _cells(np.concat([points, queries]), cell):
        among, asking = members[members < len(points)], members[members >= len(points)]
        step = max(_PAIRS_AT_ONCE // max(len(among), 1), 1)
        for start in range(0, len(asking) if len(among) else 0, step):
            yield asking[start : start + step] - len(points), among


def _distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    # Centring keeps the small differences between near points from being rounded away.
    centre = points.mean(0, np.float32)
    queries, points = queries - centre, points - centre
    squared = (queries**2).sum(1)[:, None] + (points**2).sum(1) - 2 * queries @ points.T
    return np.sqrt(squared.clip(0))


def _cells(points: np.ndarray, size: int) -> Iterator[np.ndarray]:
    depth = max(int(np.ceil(np.log2(len(points) / size))), 0)
    planes = np.random.default_rng(0).standard_normal((_TREES, depth, points.shape[1]), np.float32)
    for tree in planes:
        cells = [np.arange(len(points))]
        for heights in tree @ points.T:
            ordered = (cell[heights[cell].argpartition(len(cell) // 2)] for cell in cells)
            cells = [half for cell in ordered for half in np.array_split(cell, 2)]
        yield from cells
