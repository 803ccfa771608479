"""Small photos of our own, and what `inspect` makes of them."""

import numpy as np
from PIL import Image, ImageDraw

from protolens.inspection import inspect

BOTH = {"cat": 6, "dog": 6}


def picture(seed, side=96):
    """Smooth coloured blotches, different for each seed."""
    key = list(str(seed).encode())
    coarse = np.random.default_rng(key).integers(20, 200, (9, 9, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def frame(seed, scratched=False):
    """A fixed camera's picture: one scene, and the sensor's noise."""
    random = np.random.default_rng(seed)
    scene = Image.new("L", (192, 144), 60)
    ImageDraw.Draw(scene).ellipse((46, 22, 146, 122), fill=170)
    if scratched:
        x, y = random.integers(70, 110, 2).tolist()
        ImageDraw.Draw(scene).line((x, y - 20, x + 12, y - 14), fill=120)
    return Image.fromarray((scene + random.normal(0, 2, (144, 192))).astype(np.uint8))


def save(root, path, image=None, kind=None, **options):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (image or picture(path)).save(root / path, kind, **options)
    return path


def put(root, *patterns, count=6):
    """Photos of both classes at each pattern, such as `train/{label}/{n}.jpg`: paths and labels."""
    return [
        (save(root, pattern.format(label=label, n=f"{number}{n}")), label)
        for pattern in patterns
        for number, label in enumerate(BOTH, 1)
        for n in range(count)
    ]


def write_table(path, header, rows, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines), encoding)
    return path


def totals(data):
    return {label: sum(dict(each).values()) for label, each in inspect(data).classes.items()}


def count(data, split):
    return sum(getattr(each, split) for each in inspect(data).classes.values())


def reasons(data):
    return {each.file: each.reason for each in inspect(data).left_out}
