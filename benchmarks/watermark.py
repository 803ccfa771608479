"""Plant a bad reason, ban it, and measure whether it still sways the label.

    python -m benchmarks.watermark DATA --label CLASS --out FOLDER

One class's training photos get a stamp. FOLDER receives those photos, and for each kind the
misled run, its revision and a report of both. Labels are measured in torch, on DATA's test photos
with and without the stamp.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from protolens.audit.report import build_report
from protolens.cli.output import percent, print_table
from protolens.data.listing import list_photos
from protolens.data.manifest import build_manifest
from protolens.runtime.images import open_upright, resize
from protolens.training.features.backbone import average_window
from protolens.training.features.store import FeatureStore
from protolens.training.loop.device import mixed_precision
from protolens.training.loop.validation import class_indices
from protolens.training.pipeline import train
from protolens.training.recipes import load_recipe
from protolens.training.revision.banning import ban
from protolens.training.revision.marks import find_marks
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


@torch.no_grad()
def cells_of_test_photos(run: Run) -> Tensor:
    """[2, N, U, C]: the frozen backbone's cells of the test photos, plain and stamped."""
    backbone, pairs = run.network.backbone, []
    for entry in run.record.photos("test"):
        picture = open_upright(run.photos().read(entry), backbone.size)
        pixels = np.stack([resize(each, backbone.size) for each in (picture, stamp(picture))])
        with mixed_precision(torch.device("cpu")):
            cells, _ = backbone(torch.from_numpy(pixels))
        pairs.append(average_window(cells.float(), backbone.grid))
    return torch.stack(pairs, 1)


@torch.no_grad()
def sway(run: Run, cells: Tensor, label: str) -> list[str]:
    """One row of the table."""
    head, truth = run.network.head, class_indices(run.record.photos("test"), run.record.labels)
    plain, stamped = (head.decide(head.match(each).similarities)["label"] for each in cells)
    marked = run.record.labels.index(label)
    others = truth != marked
    return [
        percent(float((plain == truth).double().mean())),
        *(f"{(each[others] == marked).sum()} of {others.sum()}" for each in (plain, stamped)),
        f"{(plain != stamped).sum()} of {len(truth)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="labelled photos with a test split")
    parser.add_argument("--label", required=True, help="the class to stamp")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    write_stamped_set(args.data, args.label, args.out / "photos")
    manifest, rows = build_manifest(list_photos(args.out / "photos")), []
    cells = None
    for kind in ("tesnet", "prototree"):
        train(manifest, load_recipe("fast", kind), args.out / kind)
        misled = Run.open(args.out / kind)
        cells = cells_of_test_photos(misled) if cells is None else cells
        # Do as the report's warning tells its reader.
        marks = find_marks(misled, FeatureStore(misled.network.backbone, misled.photos()))
        ids = {mark.prototypes[0] for mark in marks if mark.prototypes}
        marked = {mark.patch.entry.label for mark in marks if not mark.prototypes}
        if not marks:
            raise SystemExit("The report did not find the stamp.")
        print(f"{kind}: --ban {sorted(ids)} --ban-mark {sorted(marked)}", flush=True)
        revised = ban(misled, misled.photos(), ids, marked).run
        revised.save(args.out / f"{kind}-revised")
        runs = {kind: misled, f"{kind}-revised": revised}
        for name, run in runs.items():
            report = build_report(run, run.photos(), name)
            (args.out / f"{name}.html").write_text(report, encoding="utf-8")
            rows.append([name, *sway(run, cells, args.label)])
    taken = (f"others taken for {args.label}", "the same, stamped")
    print_table(("model", "accuracy, no stamp", *taken, "labels that the stamp changes"), rows)


if __name__ == "__main__":
    main()
