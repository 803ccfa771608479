"""The cut-out rule: a match's `seen`, cut out and sent alone, has the same similarity."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from protolens.runtime.cut_outs import as_region
from protolens.runtime.engines import Engine
from protolens.runtime.explain import Explainer
from protolens.runtime.images import resize
from protolens.runtime.parallel import in_order
from protolens.schemas.reply import ModelRef, Options
from protolens.schemas.sidecar import Sidecar

CUT_OUT_IMAGES = 24
# Resampling and rounding may move a similarity this far, and a few of them further.
TOLERANCE, LEAST_KEPT = 0.05, 0.95


def cut_outs_kept(sidecar: Sidecar, engine: Engine, pictures: list[Image.Image]) -> float:
    """The share of the matches shown for these upright photos that keep the rule.

    Each is taken at the size of the canvas, so that rounding `seen` to the pixels of a small
    photo is not mistaken for a leak.
    """
    if (regions := sidecar.regions) is None:
        return 1.0
    ref = ModelRef(name=sidecar.name, kind=sidecar.kind, version=sidecar.version)
    explainer, columns = Explainer(sidecar, sidecar.calibration, ref, False), sidecar.columns()
    size = sidecar.preprocessing.size

    def on_its_own(cut: Image.Image) -> np.ndarray:
        return engine.run(as_region(cut, regions)[None], ["whole"])["whole"][0]

    def changes(picture: Image.Image) -> Iterator[float]:
        picture = Image.fromarray(resize(picture, size))
        outputs = {name: each[0] for name, each in engine.run(resize(picture, size)[None]).items()}
        matches = explainer.explain(outputs, *picture.size, Options()).explanation.matches
        alone = {seen: on_its_own(picture.crop(seen)) for seen in {each.seen for each in matches}}
        for match in matches:
            yield abs(alone[match.seen][columns[match.prototype.id]] - match.similarity)

    found = [change for each in in_order(lambda p: list(changes(p)), pictures) for change in each]
    return sum(change <= TOLERANCE for change in found) / len(found)
