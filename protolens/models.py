"""Loading a bundle, and asking it about an image. Neither needs torch."""

from pathlib import Path

from pydantic import ValidationError

from protolens.images import AnyImage, encode
from protolens.replies import Reply
from protolens.runs import Place
from protolens.runtime import model
from protolens.runtime.images import open_upright
from protolens.schemas.errors import UserError, describe
from protolens.schemas.reply import Likeness, ModelDetail, Options
from protolens.schemas.sidecar import EngineName, Precision


class Model:
    """A loaded bundle. Several threads may use it at once."""

    def __init__(self, runtime: model.Model) -> None:
        self.runtime = runtime

    @property
    def info(self) -> ModelDetail:
        """Its labels, accuracy, prototypes and decision, as from `GET /models/NAME`."""
        return self.runtime.detail()

    def predict(
        self,
        image: AnyImage,
        *,
        alternatives: int = model.DEFAULT_OPTIONS.alternatives,
        heatmaps: bool = False,
        contrast: str | None = None,
        sentence: bool = False,
        wording: bool = False,
    ) -> Reply:
        """Classify and explain a path, an image file's bytes, a Pillow image or an RGB array."""
        try:
            options = Options(
                alternatives=alternatives,
                heatmaps=heatmaps,
                contrast=contrast,
                sentence=sentence,
                wording=wording,
            )
        except ValidationError as error:
            raise UserError(describe(error.errors())) from None
        data, kept = encode(image)
        return Reply.of(self.runtime.predict(data, options), kept, self.runtime.bundle)

    def match(self, image: AnyImage, *, prototype: int | None = None) -> list[Likeness]:
        """How much the image, taken as one region, looks like each prototype, the closest first."""
        runtime = self.runtime
        picture = open_upright(encode(image)[0], runtime.size, runtime.levels)
        return runtime.match(runtime.as_region(picture), prototype)

    def __repr__(self) -> str:
        info = self.runtime.info
        return (
            f"<Model {info.name!r}: {info.kind}, {len(info.labels)} labels, "
            f"{info.engine} {info.precision}>"
        )


def load(
    bundle: Place,
    *,
    engine: EngineName | None = None,
    precision: Precision | None = None,
    threads: int | None = None,
) -> Model:
    """Check a bundle and load it, by default on the fastest engine that passed its checks."""
    return Model(model.Model(Path(bundle).absolute(), engine, precision, threads))
