"""One picture: a creature at a random place, size and tilt on a random background."""

import colorsys
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from protolens.data.drawn.creature import Colour, creature, ellipse
from protolens.data.drawn.species import PARTS, SPECIES, TELLING_PARTS

SIDE = 256
# Drawn at twice the size and reduced, for smooth edges.
_CANVAS = 2 * SIDE
# Half the side of the creature's square, as a share of the frame: at most a third of its area.
_REACH = (0.27, 0.335)


@dataclass(frozen=True)
class Scene:
    picture: Image.Image
    parts: np.ndarray  # [SIDE, SIDE]: 0 for the background, else 1 + the index in PARTS
    hidden: str | None

    def mask(self, part: str) -> Image.Image:
        return Image.fromarray(
            self.parts > 0 if part == "creature" else self.parts == 1 + PARTS.index(part)
        )


def draw_scene(species: int, seed: int, hidden_share: float = 0) -> Scene:
    generator = np.random.default_rng(seed)
    picture, parts = _background(generator), Image.new("L", (_CANVAS, _CANVAS))
    hidden = str(generator.choice(TELLING_PARTS)) if generator.random() < hidden_share else None
    reach, tilt = generator.uniform(*_REACH), generator.uniform(-0.3, 0.3)
    centre = generator.uniform(reach, 1 - reach, 2)
    turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    facing = generator.choice([-1, 1]), 1
    coat = _colour(generator, hue=(0.05, 0.13), saturation=(0.1, 0.5), value=(0.45, 0.8))
    for shape in creature(SPECIES[species], coat):
        if shape.part != hidden:
            outline = ((shape.points * facing @ turn * reach + centre) * _CANVAS).ravel().tolist()
            ImageDraw.Draw(picture).polygon(outline, shape.colour, outline=(40, 35, 35), width=1)
            ImageDraw.Draw(parts).polygon(outline, 1 + PARTS.index(shape.part))
    return Scene(picture.reduce(2), np.asarray(parts)[1::2, 1::2], hidden)


def _background(generator: np.random.Generator) -> Image.Image:
    """A wash of colour with hills, stones and stalks, none of which depends on the class."""
    corners = np.array([_colour(generator) for _ in range(9)], np.uint8).reshape(3, 3, 3)
    picture = Image.fromarray(corners).resize((_CANVAS, _CANVAS), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for _ in range(generator.integers(3)):
        hill = ellipse(
            generator.random(), 1.1, generator.uniform(0.4, 0.9), generator.uniform(0.2, 0.5)
        )
        pen.polygon((hill * _CANVAS).ravel().tolist(), _colour(generator))
    for _ in range(generator.integers(2, 9)):
        stone = ellipse(*generator.random(2), *generator.uniform(0.02, 0.09, 2))
        pen.polygon((stone * _CANVAS).ravel().tolist(), _colour(generator))
    for _ in range(generator.integers(6)):
        foot, lean, height = (
            generator.random(),
            generator.normal(0, 0.06),
            generator.uniform(0.1, 0.5),
        )
        stalk = np.array([foot, 1, foot + lean, 1 - height]) * _CANVAS
        pen.line(stalk.tolist(), _colour(generator, value=(0.4, 0.7)), width=5)
    return picture


def _colour(
    generator: np.random.Generator,
    hue: tuple[float, float] = (0, 1),
    saturation: tuple[float, float] = (0.05, 0.35),
    value: tuple[float, float] = (0.6, 0.95),
) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(
        *(generator.uniform(*each) for each in (hue, saturation, value))
    )
    return round(255 * red), round(255 * green), round(255 * blue)
