"""Time and peak memory of `train` at CUB's size and at ten times it, on generated photos.

    python -m benchmarks.scale WORK_FOLDER

A tiny backbone and one epoch a stage leave what grows with the data: reading and streaming.
"""

import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.accuracy.artifacts import Artifacts
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.schemas.recipe import Recipe
from protolens.training.recipes import load_recipe

_CLASSES, _PHOTOS_PER_CLASS = 200, (30, 300)


def write_photos(folder: Path, per_class: int) -> None:
    generator = np.random.default_rng(per_class)
    for label in range(_CLASSES):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        pattern = generator.uniform(0, 255, (8, 8, 3))
        for number in range(per_class):
            pixels = generator.normal(pattern, 40).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(folder / str(label) / f"{number}.jpg")


def main(folder: Path) -> None:
    print(f"{cpu_name()}, {usable_cpus()} cores.")
    os.environ["PROTOLENS_CACHE"] = str(folder / "cache")
    fields = load_recipe("fast", "tesnet", backbone="test_vit", pretrained=False).model_dump()
    for stage in (*fields["stages"], fields["anchoring"]):
        stage["epochs"] = 1
    fields["regions"] |= {"size": 32, "glance_size": 32}
    recipe = Recipe.model_validate(fields | {"image_size": 128, "dimensions": 32})
    for per_class in _PHOTOS_PER_CLASS:
        name = f"{per_class * _CLASSES}-photos"
        write_photos(folder / name, per_class)
        Artifacts(folder, folder).run(name, folder / name, recipe)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
