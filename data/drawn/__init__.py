"""The built-in data set: seeded drawings of creatures whose classes differ by their parts."""

import csv
import zlib
from pathlib import Path

from PIL import Image

from protolens.data.drawn.scene import draw_scene
from protolens.data.drawn.species import PARTS, SPECIES, captions
from protolens.runtime.parallel import in_order
from protolens.runtime.storage import whole_folder

MARKER = "captions.csv"
# Share of the pictures in which one telling part is hidden.
_HIDDEN_SHARE = 0.15


def write_drawn_set(
    folder: Path,
    train: int = 36,
    test: int = 12,
    classes: int = len(SPECIES),
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Write `images/SPLIT/CLASS/N.jpg`, `masks/PART/SPLIT/CLASS/N.png` and `captions.csv`.

    Masks cover the visible pixels of each part, and of the whole `creature`.
    """
    names = [
        (index, f"{split}/{SPECIES[index].name}/{number:03}")
        for split, count in (("train", train), ("test", test))
        for index in range(classes)
        for number in range(count)
    ]
    with whole_folder(folder, MARKER, overwrite) as draft:

        def save(picture: Image.Image, name: str) -> None:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(draft / name, quality=90)

        def write(item: tuple[int, str]) -> list[tuple[str, str]]:
            index, name = item
            own_seed = zlib.crc32(f"{seed} {name}".encode())
            scene = draw_scene(index, own_seed, _HIDDEN_SHARE)
            save(scene.picture, f"images/{name}.jpg")
            for part in (*PARTS, "creature"):
                save(scene.mask(part), f"masks/{part}/{name}.png")
            return [
                (f"{name}.jpg", text) for text in captions(SPECIES[index], scene.hidden, own_seed)
            ]

        rows = [row for rows in in_order(write, names, "Drawing") for row in rows]
        with (draft / MARKER).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("image", "caption"), *rows])
