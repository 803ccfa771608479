"""How true sentences are on new drawings, where every part and its pixels are known.

    python -m benchmarks.sentences_drawn BUNDLE...

Each BUNDLE has a generator for the set that `protolens draw` writes.
"""

import argparse
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from protolens.cli.output import percent, print_table
from protolens.data.drawn.scene import draw_scene
from protolens.data.drawn.species import SPECIES, TELLING_PARTS
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.schemas.reply import Options

# The share of pictures that hide one part: as in the drawn set, and the hard case.
_HIDDEN_SHARES = {"as drawn": 0.15, "one part hidden": 1.0}
_LOOKS = sorted({word for each in SPECIES for look in each[1:] for word in look.split()})
_ATTRIBUTE = re.compile(rf"\b(?:(?:{'|'.join(_LOOKS)}) )*({'|'.join(TELLING_PARTS)})\b")
_HEADER = "true phrases", "visible parts named", "box holds most of the part", "box is the photo"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--count", type=int, default=180, help="drawings in each group")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = [
        (bundle.name, group, *map(percent, shares(Model(bundle), group, args.count, args.seed)))
        for bundle in args.bundles
        for group in _HIDDEN_SHARES
    ]
    print(f"{args.count} drawings in each group:")
    print_table(("", "", *_HEADER), rows)


def shares(model: Model, group: str, count: int, seed: int) -> Iterator[float]:
    """A phrase is true only if its form, its colour and its part are all right, and visible."""

    def judge(number: int) -> tuple[int, list[tuple[bool, bool, bool]]]:
        index, own_seed = number % len(SPECIES), zlib.crc32(f"{group} {seed} {number}".encode())
        scene, verdicts = draw_scene(index, own_seed, _HIDDEN_SHARES[group]), []
        scene.picture.save(file := io.BytesIO(), "JPEG", quality=90)
        reply = model.predict(file.getvalue(), Options(sentence=True))
        parts = (part for part in TELLING_PARTS if part != scene.hidden)
        visible = {f"{getattr(SPECIES[index], part)} {part}" for part in parts}
        # A model without regions has no phrases, and its sentence is about the whole picture.
        whole = 0, 0, *scene.picture.size
        phrases = [(each.text, each.box) for each in reply.phrases or []]
        for text, box in phrases or [(reply.sentence or "", whole)]:
            for found in _ATTRIBUTE.finditer(text):
                mask = scene.mask(found[1])
                held = np.sum(mask.crop(box)) > np.sum(mask) / 2
                verdicts.append((found[0] in visible, held, box == whole))
        return len(visible), verdicts

    visible, verdicts = zip(*in_order(judge, range(count), "Serving"), strict=True)
    true, held, whole = np.array([each for own in verdicts for each in own]).reshape(-1, 3).T
    yield from (true.mean(), true.sum() / sum(visible), held.mean(), whole.mean())


if __name__ == "__main__":
    main()
