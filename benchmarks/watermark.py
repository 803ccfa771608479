"""Plant a bad reason, ban it, and measure whether it still sways the label.

    python -m benchmarks.watermark DATA --label CLASS --out FOLDER

One class's training photos get a stamp. FOLDER receives those photos, and for each kind the
misled run and its revision. Labels are measured in torch, on DATA's test photos with and without
the stamp.
"""

import argparse
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from protolens.cli.output import percent, print_table
from protolens.data.listing import list_photos
from protolens.data.manifest import build_manifest
from protolens.runtime.images import open_upright, resize
from protolens.training.pipeline import train
from protolens.training.recipes import load_recipe
from protolens.training.revision.banning import ban
from protolens.training.runs import Run

# In shares of the photo's width and height.
STAMP = (0.66, 0.80, 0.96, 0.95)


def stamp(picture: Image.Image) -> Image.Image:
    stamped = picture.copy()
    box = [share * side for share, side in zip(STAMP, picture.size * 2, strict=True)]
    height, middle = box[3] - box[1], ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    draw = ImageDraw.Draw(stamped)
    draw.rounded_rectangle(box, height / 5, "white", "#c01818", max(round(height / 14), 1))
    font = ImageFont.load_default(min(height * 0.55, (box[2] - box[0]) / 3.6))
    draw.text(middle, "LAB 7", "#c01818", font, "mm", stroke_width=0.5)
    return stamped


def write_stamped_set(data: Path, label: str, out: Path) -> None:
    """A copy of DATA in which `label`'s photos, except its test photos, carry the stamp."""
    listing = list_photos(data)
    for number, photo in enumerate(listing.photos):
        source, folder = listing.root / photo.path, out / photo.split / photo.label
        folder.mkdir(parents=True, exist_ok=True)
        if photo.label == label and photo.split != "test":
            picture = stamp(open_upright(source.read_bytes(), 512))
            picture.save(folder / f"{number}.jpg", quality=95)
        else:
            shutil.copyfile(source, folder / f"{number}{source.suffix}")


class Sway(NamedTuple):
    """Counts of test photos."""

    photos: int
    right: int  # without the stamp
    others: int  # that are not of the stamped class
    taken: int  # of those, for the stamped class
    taken_stamped: int
    changed: int  # labels, by the stamp
    looked_at: int  # photos in which a chosen region holds the stamp's middle
    looked_at_stamped: int


@torch.no_grad()
def sway(run: Run, label: str) -> Sway:
    entries, size = run.record.photos("test"), run.network.sight.size
    middle, answers, looks = torch.tensor(STAMP).view(2, 2).mean(0) * size, [], torch.zeros(2)
    for entry in entries:
        picture = open_upright(run.photos().read(entry), size)
        pixels = np.stack([resize(each, size) for each in (picture, stamp(picture))])
        outputs = run.network(torch.from_numpy(pixels))
        answers.append(outputs["label"])
        if "regions" in outputs:
            first, last = outputs["regions"][:, :-1].chunk(2, 2)
            looks += ((first < middle) & (middle < last)).all(2).any(1)
    plain, stamped = torch.stack(answers, 1)
    truth = torch.tensor([run.record.labels.index(entry.label) for entry in entries])
    marked = run.record.labels.index(label)
    others = truth != marked
    taken = (each[others] == marked for each in (plain, stamped))
    counts = (plain == truth, others, *taken, plain != stamped, *looks)
    return Sway(len(entries), *(int(each.sum()) for each in counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="labelled photos with a test split")
    parser.add_argument("--label", required=True, help="the class to stamp")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    write_stamped_set(args.data, args.label, args.out / "photos")
    manifest, rows = build_manifest(list_photos(args.out / "photos")), []
    for kind in ("tesnet", "prototree"):
        misled = train(manifest, load_recipe("fast", kind), args.out / kind)
        revised = ban(misled, misled.photos(), set(), {args.label}).run
        revised.save(args.out / f"{kind}-revised")
        for name, run in ((kind, misled), (f"{kind}-revised", revised)):
            it = sway(run, args.label)
            rows.append(
                (
                    name,
                    percent(it.right / it.photos),
                    f"{it.taken} / {it.taken_stamped} of {it.others}",
                    f"{it.looked_at} / {it.looked_at_stamped} of {it.photos}",
                    f"{it.changed} of {it.photos}",
                )
            )
    pairs = (f"others taken for {args.label}", "regions at the stamp's place")
    print("Pairs of counts are without / with the stamp.")
    print_table(("model", "accuracy, no stamp", *pairs, "labels changed"), rows)


if __name__ == "__main__":
    main()
