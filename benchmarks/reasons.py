"""Whether a bundle's reasons are true: the cut-out rule, the area seen, likeness, and painting.

python -m benchmarks.reasons PHOTO_FOLDER BUNDLE...
"""

import argparse
import io
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from protolens.data.listing import find_images
from protolens.export.cut_outs import TOLERANCE
from protolens.runtime.boxes import seen_box
from protolens.runtime.engines import Outputs
from protolens.runtime.images import Photo, decode, open_upright, resize
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.schemas.reasoning import Box
from protolens.schemas.reply import Match, Reply
from protolens.training.features.timm_models import create_model
from protolens.training.loop.device import mixed_precision

# A backbone that no default model uses, of another family and trained in another way.
JUDGE, _JUDGE_SIZE = "resnet50.a1_in1k", 160
_GREY = (124, 116, 104)


@dataclass(frozen=True)
class Case:
    picture: Image.Image
    outputs: Outputs
    reply: Reply

    @classmethod
    def of(cls, model: Model, file: Path) -> Case:
        outputs = model.infer(photo := decode(data := file.read_bytes(), model.size))
        return cls(open_upright(data, 4096), outputs, model.explain(outputs, photo))

    @property
    def counted(self) -> list[Match]:
        """TesNet's three largest terms, or the tree's present steps, the deciding one first."""
        why = self.reply.explanation
        if why.kind == "concepts":
            return [*why.evidence[:3]]
        return [step for step in reversed(why.steps) if step.present]

    def area(self, box: Box) -> float:
        return (box[2] - box[0]) * (box[3] - box[1]) / self.picture.width / self.picture.height


def as_photo(model: Model, picture: Image.Image) -> Photo:
    return Photo(resize(picture, model.size), *picture.size)


def cut_out_changes(model: Model, case: Case) -> list[float]:
    matches = case.reply.explanation.matches
    alone = {
        (seen, each.prototype.id): each.similarity
        for seen in {match.seen for match in matches}
        for each in model.match(model.as_region(case.picture.crop(seen)))
    }
    return [abs(alone[match.seen, match.prototype.id] - match.similarity) for match in matches]


def painting(model: Model, case: Case) -> tuple[bool, float]:
    """Whether painting over the first match's box lowers it more than painting another such place,
    and what share of its similarity is left when all but the box is painted.

    The regions are chosen anew each time.
    """
    match, (width, height) = case.counted[0], case.picture.size
    x0, y0, x1, y1 = match.box
    chance = random.Random(match.similarity)
    x, y = chance.randint(0, width - x1 + x0), chance.randint(0, height - y1 + y0)
    own, other, kept = (
        case.picture.copy(),
        case.picture.copy(),
        Image.new("RGB", (width, height), _GREY),
    )
    own.paste(_GREY, match.box)
    other.paste(_GREY, (x, y, x + x1 - x0, y + y1 - y0))
    kept.paste(case.picture.crop(match.box), (x0, y0))
    column = model.sidecar.columns()[match.prototype.id]
    over, elsewhere, alone = (
        model.infer(as_photo(model, each))["similarities"][column] for each in (own, other, kept)
    )
    return over < elsewhere, alone / match.similarity


def likeness(model: Model, cases: list[Case]) -> float:
    """The mean share of other photos whose matched region is less like the patch, to the judge."""
    judge = create_model(JUDGE, _JUDGE_SIZE, pretrained=True)[0].eval()
    mean, std = (255 * torch.tensor(judge.pretrained_cfg[name]) for name in ("mean", "std"))

    @torch.no_grad()
    def judged(pictures: list[Image.Image]) -> Tensor:
        pixels = torch.from_numpy(np.stack([resize(each, _JUDGE_SIZE) for each in pictures]))
        with mixed_precision(torch.device("cpu")):
            parts = [judge(((x - mean) / std).permute(0, 3, 1, 2)) for x in pixels.split(16)]
        return functional.normalize(torch.cat(parts).float())

    crops = [
        case.picture.crop(seen_box(corners, model.size, *case.picture.size))
        for case in cases
        for corners in case.outputs["regions"].tolist()
    ]
    regions = judged(crops).unflatten(0, (len(cases), -1))
    ids = sorted({match.prototype.id for case in cases for match in case.counted})
    patches = judged([Image.open(io.BytesIO(model.bundle.picture(id_) or b"")) for id_ in ids])
    columns = model.sidecar.columns()
    matched = torch.tensor(np.stack([case.outputs["cells"] for case in cases]))
    alike = (regions @ patches.T).gather(1, matched[:, None, [columns[id_] for id_ in ids]])[:, 0]
    shares = (alike[:, None] > alike).sum(1) / (len(cases) - 1)
    counted = ((at, m.prototype.id) for at, case in enumerate(cases) for m in case.counted)
    return float(np.mean([shares[at, ids.index(id_)] for at, id_ in counted]))


def report(bundle: Path, files: list[Path], painted: int) -> None:
    model = Model(bundle)
    cases = list(in_order(lambda file: Case.of(model, file), files))
    areas = [case.area(match.seen) for case in cases for match in case.reply.explanation.matches]
    changes = np.concatenate(list(in_order(lambda c: cut_out_changes(model, c), cases[:painted])))
    small = [case for case in cases if case.counted and case.area(case.counted[0].box) < 1]
    lowered, left = zip(*in_order(lambda case: painting(model, case), small[:painted]), strict=True)
    print(
        f"{bundle.name}, {model.engine.precision}, {len(cases)} photos: mean area seen "
        f"{np.mean(areas):.3f}, wide look {np.mean([c.outputs['widened'] for c in cases]):.1%}, "
        f"likeness {likeness(model, cases):.3f}.\n"
        f"  {len(changes)} cut-outs: {np.mean(changes <= TOLERANCE):.1%} within {TOLERANCE}, the "
        f"largest change {changes.max():.3f}.\n"
        f"  {len(lowered)} paintings: the box matters more than another place in "
        f"{np.mean(lowered):.1%}; alone it keeps {np.median(left):.0%} of its similarity (median).",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("bundles", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=300, help="photos, drawn at random")
    parser.add_argument("--painted", type=int, default=60, help="of those, to cut and to paint")
    args = parser.parse_args()
    files = find_images(args.photos)
    files = random.Random(0).sample(files, min(args.count, len(files)))
    for bundle in args.bundles:
        report(bundle, files, args.painted)


if __name__ == "__main__":
    main()
