"""The scorecard as one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image
from torch import Tensor

from protolens.audit.metrics.intervals import written
from protolens.audit.overlays import overlay
from protolens.audit.sample import Case
from protolens.schemas.audit import Scorecard

PICTURED = 6
_PICTURE_SIDE = 200
PROTOTYPE_ROWS = {
    "consistency": "Prototypes that find the same part on 80% of their class's photos.",
    "stability": "Photos on which noise leaves a prototype on the same parts.",
    "purity": "A prototype's ten best patches that hold the same part.",
    "distinctiveness": "1 less the overlap of a class's five best matches.",
    "location_change": "How far a change outside the best match moves it (PLC). Low is good.",
    "activation_change": "The share of its similarity that this removes (PAC). Low is good.",
    "rank_change": "Other classes' prototypes that then overtake it (PRC). Low is good.",
    "accuracy_change": "The accuracy that is lost by it (AC). Low is good.",
    "sealed_change": "What it does to that region's own similarity. A sealed region has 0.",
    "choice_change": "Photos on which it turns the chooser to other regions. Low is good.",
}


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
            _inline(overlay(*pair)) for pair in zip(pictures, map(Tensor.numpy, own), strict=True)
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
        prototype_rows=PROTOTYPE_ROWS,
        written=written,
    )


def _inline(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
