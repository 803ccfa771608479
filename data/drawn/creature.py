"""A creature's parts as coloured polygons, facing right in the square from -1 to 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from protolens.data.drawn.species import Species

Colour = tuple[int, int, int]

_COLOURS: dict[str, Colour] = {
    "red": (215, 35, 35),
    "yellow": (250, 205, 20),
    "black": (25, 25, 30),
    "blue": (35, 85, 215),
    "orange": (245, 130, 20),
    "green": (25, 155, 65),
    "purple": (125, 45, 175),
    "pink": (250, 115, 180),
    "white": (250, 250, 250),
}


class Shape(NamedTuple):
    part: str
    points: np.ndarray  # [n, 2]
    colour: Colour


def ellipse(x: float, y: float, across: float, down: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return np.stack([x + across * np.cos(angles), y + down * np.sin(angles)], 1)


def creature(species: Species, coat: Colour) -> list[Shape]:
    """Back to front. The coat varies within a class, so it tells nothing."""
    legs = [_bar((x, 0.35), (x + 0.04, 0.72), 0.022) for x in (-0.1, 0.12)]
    return [
        *_shapes("tail", species.tail),
        *(Shape("body", leg, (70, 55, 45)) for leg in legs),
        Shape("body", ellipse(0, 0.1, 0.48, 0.34), coat),
        *_shapes("wing", species.wing),
        Shape("head", ellipse(0.38, -0.33, 0.23, 0.23), coat),
        Shape("head", ellipse(0.41, -0.39, 0.065, 0.065), _COLOURS["white"]),
        Shape("head", ellipse(0.425, -0.39, 0.035, 0.035), _COLOURS["black"]),
        *_shapes("beak", species.beak),
    ]


def _shapes(part: str, attribute: str) -> list[Shape]:
    form, colour = attribute.split()
    markings = {"striped": _COLOURS["white"], "spotted": _COLOURS["black"]}.get(form)
    first, *others = (np.array(points) for points in _FORMS[form])
    return [
        Shape(part, first, _COLOURS[colour]),
        *(Shape(part, points, markings or _COLOURS[colour]) for points in others),
    ]


def _bar(start: ArrayLike, end: ArrayLike, half_width: float) -> np.ndarray:
    along = np.subtract(end, start)
    side = np.array([-along[1], along[0]]) / np.hypot(*along) * half_width
    return np.array([start + side, end + side, end - side, start - side])


def _curl() -> np.ndarray:
    angles = np.linspace(0.3 * np.pi, 2.3 * np.pi, 28)
    ring = np.stack([np.cos(angles), np.sin(angles)], 1)
    radii = np.linspace(0.36, 0.15, len(angles))[:, None]
    return np.concatenate([ring * radii, (ring * (radii - 0.13))[::-1]]) + np.array([-0.62, -0.18])


_WING = ellipse(-0.05, 0.1, 0.34, 0.22)
_FAN = [
    (-0.4 - 0.56 * np.cos(angle), 0.03 - 0.56 * np.sin(angle))
    for angle in np.linspace(-0.55, 0.85, 9)
]
_FORMS: dict[str, list[ArrayLike]] = {
    "long": [[(0.55, -0.42), (1.0, -0.3), (0.55, -0.22)]],
    "hooked": [
        [(0.54, -0.46), (0.76, -0.47), (0.89, -0.33), (0.86, -0.06), (0.75, -0.23), (0.55, -0.2)]
    ],
    "wide": [[(0.55, -0.42), (0.88, -0.48), (0.93, -0.32), (0.88, -0.15), (0.55, -0.21)]],
    "striped": [
        _WING,
        *(
            _bar((x, 0.1 - h), (x, 0.1 + h), 0.028)
            for x, h in ((-0.24, 0.17), (-0.11, 0.21), (0.02, 0.21), (0.15, 0.17))
        ),
    ],
    "spotted": [
        _WING,
        *(
            ellipse(x, y, 0.045, 0.045)
            for x, y in (
                (-0.26, 0.1),
                (-0.11, 0),
                (-0.1, 0.21),
                (0.04, 0.1),
                (0.17, 0.04),
                (0.13, 0.2),
            )
        ),
    ],
    "plain": [_WING],
    "forked": [[(-0.38, -0.06), (-0.98, -0.38), (-0.68, 0.04), (-0.98, 0.38), (-0.38, 0.2)]],
    "fanned": [[(-0.36, 0.08), *_FAN]],
    "curled": [_curl()],
}
