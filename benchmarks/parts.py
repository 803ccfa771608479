"""Write a set like an inspection line's: grey parts, faint defects, several exposures of each.

    python -m benchmarks.parts OUT

OUT/known is for training, and its file names give no hint of the part. OUT/new holds other parts.
OUT/known.csv names each photo's part, to compare with. A random split overstates the accuracy,
since a part is easier to recognise than its defect.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

CLASSES = ("blowhole", "crack", "sound", "uneven")
_SIDE = 320


def _noise(random: Generator, columns: int, rows: int) -> np.ndarray:
    coarse = Image.fromarray(random.normal(size=(rows, columns)).astype(np.float32))
    return np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))


def _defect(random: Generator, label: str) -> np.ndarray:
    layer = Image.new("L", (_SIDE, _SIDE))
    draw, place = ImageDraw.Draw(layer), random.uniform(70, _SIDE - 70, 2)
    if label == "blowhole":
        draw.circle(tuple(place), random.uniform(3, 8), 255)
    elif label == "crack":
        steps = random.normal(random.normal(0, 4, 2), 3, (10, 2))
        draw.line([tuple(point) for point in place + steps.cumsum(0)], 255, 2)
    elif label == "uneven":
        draw.rectangle((0, place[1] - 15, _SIDE, place[1] + 15), 110)
    return np.asarray(layer.filter(ImageFilter.GaussianBlur(4 if label == "uneven" else 0.8))) / 255


def draw_part(random: Generator, label: str) -> np.ndarray:
    """How much light each point reflects: ground streaks, stains, grain and the defect."""
    streaks = _noise(random, int(random.integers(60, 140)), 3) * random.uniform(0.03, 0.07)
    stains = _noise(random, 9, 9) * random.uniform(0.02, 0.06)
    grain = _noise(random, 110, 110) * random.uniform(0.02, 0.05)
    return (1 + streaks + stains + grain) * (1 - random.uniform(0.03, 0.3) * _defect(random, label))


def expose(random: Generator, part: np.ndarray) -> Image.Image:
    """Another lamp, shutter time and crop, and the sensor's noise."""
    across = np.linspace(-1, 1, _SIDE)
    lamp = 1 + random.normal(0, 0.15) * across + random.normal(0, 0.15) * across[:, None]
    light = 25 * 8 ** random.uniform() * lamp * part + random.normal(0, 2, part.shape)
    left, top, right, bottom = random.integers(0, 24, 4).tolist()
    frame = Image.fromarray(light.clip(0, 255).astype(np.uint8))
    return frame.crop((left, top, _SIDE - right, _SIDE - bottom))


def write_parts(folder: Path, parts: int, exposures: range, seed: int) -> None:
    random = np.random.default_rng(seed)
    rows = [("path", "label", "group")]
    for number in range(parts):
        label = CLASSES[number % len(CLASSES)]
        (folder / label).mkdir(parents=True, exist_ok=True)
        part = draw_part(random, label)
        for _ in range(random.choice(exposures)):
            path = f"{folder.name}/{label}/{random.bytes(5).hex()}.jpg"
            expose(random, part).save(folder.parent / path, quality=90)
            rows.append((path, label, str(number)))
    with folder.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    write_parts(args.out / "known", 100, range(3, 7), 2 * args.seed)
    write_parts(args.out / "new", 240, range(1, 2), 2 * args.seed + 1)


if __name__ == "__main__":
    main()
