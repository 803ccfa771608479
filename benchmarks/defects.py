"""Whether the top box touches a small defect, on drawn parts, without masks and with them.

python -m benchmarks.defects WORK_FOLDER
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

import protolens
from benchmarks.accuracy.artifacts import Artifacts
from protolens.cli.arguments import KINDS
from protolens.schemas.reasoning import Box
from protolens.schemas.reply import Match, Reply
from protolens.training.recipes import load_recipe

DEFECTS = ("scratch", "hole", "stain", "burr")
_SIDE, _LARGEST_DEFECT = 512, 48
_COUNTS = {"train": 40, "test": 20}


def draw_part(label: str, seed: int) -> tuple[Image.Image, Box]:
    """A plate with screws, and the box of its defect, which is under 1% of the picture."""
    random = np.random.default_rng(seed)
    picture = Image.new("L", (_SIDE, _SIDE), int(random.integers(40, 70)))
    draw, grey = ImageDraw.Draw(picture), int(random.integers(140, 180))
    left, top = random.integers(25, 65, 2).tolist()
    draw.rounded_rectangle((left, top, left + 420, top + 420), 40, grey)
    draw.circle((left + 210, top + 210), 55, 50, grey + 40, 8)
    for x in (left + 45, left + 375):
        for y in (top + 45, top + 375):
            draw.regular_polygon((x, y, 20), 6, int(random.integers(60)), grey - 45, 70)
    while True:
        x, y = random.integers(-140, 140, 2).tolist()
        if np.hypot(x, y) > 90:
            break
    x, y, reach = x + left + 210, y + top + 210, int(random.integers(14, _LARGEST_DEFECT // 2))
    dx, dy = reach * np.array([np.cos(angle := random.uniform(0, np.pi)), np.sin(angle)])
    if label == "scratch":
        draw.line((x - dx, y - dy, x + dx, y + dy), grey - 70, 2)
    elif label == "hole":
        draw.circle((x, y), reach / 3, 45)
    elif label == "stain":
        for spot in random.normal((x, y), reach / 4, (12, 2)):
            draw.circle(tuple(spot), reach / 4, grey - 35)
    elif label == "burr":
        draw.polygon(
            [tuple(each) for each in random.normal((x, y), reach / 2.5, (5, 2))], grey + 60
        )
    grain = random.normal(0, 3, (_SIDE, 1)) + random.normal(0, 3, (_SIDE, _SIDE))
    light = np.linspace(0, random.uniform(-20, 20), _SIDE)
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(0.7))) + grain + light
    box = x - reach, y - reach, x + reach, y + reach
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), box


def write_set(folder: Path) -> dict[Path, Box]:
    """It returns where each test photo's defect is."""
    seeds, boxes = iter(range(10**6)), {}
    for split, count in _COUNTS.items():
        for label in ("good", *DEFECTS):
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                picture, box = draw_part(label, next(seeds))
                picture.save(file := folder / split / label / f"{number}.jpg", quality=90)
                if split == "test":
                    boxes[file] = box
                elif label != "good":
                    mask = Image.new("1", picture.size)
                    ImageDraw.Draw(mask).ellipse(box, 1)
                    (masks := folder.with_name("masks") / split / label).mkdir(
                        parents=True, exist_ok=True
                    )
                    mask.save(masks / f"{number}.png")
    return boxes


def top_match(reply: Reply) -> Match | None:
    """TesNet's largest term, or the tree's last yes."""
    if reply.explanation.kind == "concepts":
        return reply.explanation.evidence[0]
    return next((step for step in reversed(reply.explanation.steps) if step.present), None)


def touches(match: Match | None, box: Box) -> bool:
    return match is not None and all(
        match.box[axis] < box[axis + 2] and box[axis] < match.box[axis + 2] for axis in (0, 1)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    artifacts = Artifacts(Path(), parser.parse_args().work)
    boxes = write_set(data := artifacts.folder / "defects")
    guided = "--masks", artifacts.folder / "masks", "--normal", "good"
    for (name, options), kind in itertools.product({"plain": (), "masks": guided}.items(), KINDS):
        run = artifacts.run(f"{name}-{kind}", data, load_recipe("fast", kind), *options)
        model = protolens.load(artifacts.bundle(run, "--no-int8"))
        replies = {file: model.predict(file) for file in boxes}
        right = [file for file, reply in replies.items() if reply.label == file.parent.name]
        tops = {f: top_match(replies[f]) for f in right if f.parent.name in DEFECTS}
        touching = np.mean([touches(top, boxes[file]) for file, top in tops.items()])
        wide = np.mean(
            [top is not None and top.box == (0, 0, _SIDE, _SIDE) for top in tops.values()]
        )
        print(
            f"{name}, {kind}: {len(right) / len(replies):.1%} of {len(replies)} right. Of the "
            f"{len(tops)} defects found, the top box touches {touching:.1%}, and is the whole "
            f"photo for {wide:.1%}."
        )


if __name__ == "__main__":
    main()
