"""A loaded bundle: decode, infer and explain, as separate steps."""

from pathlib import Path

from PIL import Image

from protolens.runtime.bundle import Bundle, patch_file
from protolens.runtime.cut_outs import as_region
from protolens.runtime.engines import Outputs
from protolens.runtime.engines.batching import Batcher
from protolens.runtime.engines.choice import choose_engine
from protolens.runtime.explain import Explainer
from protolens.runtime.host import usable_cpus
from protolens.runtime.images import Photo, Pixels, Source, decode, resize
from protolens.schemas.reply import Likeness, ModelDetail, ModelInfo, ModelRef, Options, Reply
from protolens.schemas.sidecar import EngineName, Precision

DEFAULT_OPTIONS = Options()


class Model:
    """Thread-safe. Each call uses one core, so `threads` callers fill `threads` cores."""

    def __init__(
        self,
        folder: Path,
        engine: EngineName | None = None,
        precision: Precision | None = None,
        threads: int | None = None,
        worker: int = 0,
    ) -> None:
        """`worker` numbers a server's processes, which take the GPUs in turn."""
        self.bundle = Bundle.open(folder)
        self.sidecar = sidecar = self.bundle.sidecar
        self.size, self.levels = sidecar.preprocessing.size, sidecar.preprocessing.levels
        cores = threads or usable_cpus()
        # Before the engine, whose check notices a folder that was replaced meanwhile.
        narrator = None
        if any(name.startswith("narrator/") for name in sidecar.files):
            # Only now, since its library would cost every other model time and memory.
            from protolens.runtime.sentences import Narrator

            narrator = Narrator(folder, sidecar)
        self.engine = choose_engine(self.bundle, cores, engine, precision, worker)
        # OpenVINO and CUDA work on threads of their own; spare callers keep them fed meanwhile.
        spare = {"onnxruntime": 0, "openvino": cores, "cuda": self.engine.batch_size}
        self.threads = cores + spare[self.engine.name]
        self._batcher = Batcher(self.engine)
        self.info = ModelInfo(
            name=sidecar.name,
            kind=sidecar.kind,
            version=sidecar.version,
            engine=self.engine.name,
            precision=self.engine.precision,
            backbone=sidecar.backbone,
            labels=sidecar.labels,
            accuracy=sidecar.accuracy,
            sentences=narrator is not None,
        )
        pictures = patch_file(sidecar.prototypes[0].id) in sidecar.files
        ref = ModelRef(**dict(self.info))
        self.explainer = Explainer(sidecar, sidecar.calibration, ref, pictures, narrator)

    def detail(self) -> ModelDetail:
        sidecar = self.sidecar
        return ModelDetail(
            **dict(self.info),
            regions=sidecar.regions,
            grid=sidecar.grid,
            prototypes=sidecar.prototypes,
            decision=sidecar.decision,
            normal=sidecar.normal,
        )

    def infer(
        self, photo: Photo, options: Options = DEFAULT_OPTIONS, alone: bool = False
    ) -> Outputs:
        """`alone` lets the call take the other cores too."""
        maps = options.heatmaps or self.sidecar.grid.percentile_boxes
        wanted = {"maps": maps, "features": options.sentence}
        extras = [name for name, asked in wanted.items() if asked]
        return self._batcher.run(photo.pixels, extras, alone)

    def explain(self, outputs: Outputs, photo: Photo, options: Options = DEFAULT_OPTIONS) -> Reply:
        return self.explainer.explain(outputs, photo.width, photo.height, options)

    def as_region(self, picture: Image.Image) -> Pixels:
        """What `match` needs of an upright picture."""
        regions = self.sidecar.regions
        return as_region(picture, regions) if regions else resize(picture, self.size)

    def match(self, region: Pixels, prototype: int | None = None) -> list[Likeness]:
        """Compare a picture, taken as one region, with one prototype or with all."""
        if prototype is not None:
            self.explainer.check_prototype(prototype)
        extras = ["whole"] if self.sidecar.regions else []
        outputs = self._batcher.run(region, extras)
        return self.explainer.likenesses(outputs["whole" if extras else "similarities"], prototype)

    def predict(self, source: Source, options: Options = DEFAULT_OPTIONS) -> Reply:
        self.explainer.check(options)
        photo = decode(source, self.size, self.levels)
        return self.explain(self.infer(photo, options), photo, options)
