"""The scorecard as one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image
from torch import Tensor

from protolens.audit.metrics import glossary
from protolens.audit.metrics.intervals import counted, reach, rounded
from protolens.audit.metrics.tables import measured
from protolens.audit.metrics.verdict import beats_random, verdict
from protolens.audit.overlays import overlay, resample
from protolens.audit.sample import Case
from protolens.schemas.audit import Scorecard

PICTURED = 6
_PICTURE_SIDE = 200
# In a small picture, neighbouring pixels of opposite signs would only blend into purple.
_MAP_SIDE = 56


def render_page(
    card: Scorecard, cases: list[Case], predicted: list[str], maps: dict[str, list[Tensor]]
) -> str:
    pictures = []
    for case in cases[:PICTURED]:
        scale = _PICTURE_SIDE / max(case.photo.width, case.photo.height)
        size = max(round(case.photo.width * scale), 1), max(round(case.photo.height * scale), 1)
        pictures.append(Image.fromarray(case.photo.pixels).resize(size))
    overlays = {
        name: [
            _inline(overlay(picture, resample(values.numpy(), _MAP_SIDE, _MAP_SIDE)))
            for picture, values in zip(pictures, own, strict=True)
        ]
        for name, own in maps.items()
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        card=card,
        photos=list(zip(map(_inline, pictures), predicted, strict=False)),
        overlays=overlays,
        verdict=verdict(card),
        measured=measured(card),
        glossary=glossary,
        **{each.__name__: each for each in (beats_random, counted, reach, rounded)},
    )


def _inline(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
