"""The loaded models, and the bounded queue in front of the threads that run them."""

import asyncio
import io
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

from protolens.runtime.host import release_memory
from protolens.runtime.images import MAX_BYTES, MAX_PIXELS, Encoded, Photo, Source
from protolens.runtime.model import Model
from protolens.schemas.errors import NotFoundError, OverloadedError
from protolens.schemas.reply import Options, Reply
from protolens.service import metrics
from protolens.service.keeping.folder import KeptFolder
from protolens.service.keeping.keeper import Keeper
from protolens.service.settings import Settings

logger = logging.getLogger("protolens")

# About half a second of work with the default backbone, and room for a burst on one core.
_QUEUE_PER_THREAD, _QUEUE_SPARE = 16, 8


class Budget:
    """Lets threads hold so much at once, and no more."""

    def __init__(self, total: int) -> None:
        self._free = total
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, amount: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify_all()


class Workload:
    executor: type[ThreadPoolExecutor] = ThreadPoolExecutor

    def __init__(self, settings: Settings, models: list[Model]) -> None:
        self.settings, self.threads = settings, 0
        self.models: dict[str, Model] = {}
        self._depth = 0  # changed on the event loop only
        # One largest image at a time, with room beside it for ordinary ones.
        self._pixels = Budget(MAX_PIXELS + MAX_PIXELS // 32)
        self._file_bytes = Budget(MAX_BYTES + MAX_BYTES // 4)
        self.keeper: Keeper | None = None
        if settings.keep:
            self.keeper = Keeper(KeptFolder(settings.keep, round(settings.keep_gb * 1e9)))
        self.serve(models)

    def serve(self, models: list[Model]) -> None:
        """From now on. A request that is under way keeps the model that it began with."""
        if (threads := max(model.threads for model in models)) != self.threads:
            self.threads, self._pool = threads, self.executor(threads, "inference")
        at_once = max(self.settings.threads_per_worker, *(m.engine.batch_size for m in models))
        self._capacity = self.settings.max_queue or _QUEUE_PER_THREAD * at_once + _QUEUE_SPARE
        metrics.QUEUE_CAPACITY.set(self._capacity)
        old, self.models = self.models, {model.info.name: model for model in models}
        for model in old.values():
            metrics.record_unloaded(model.info)
        for model in models:
            metrics.record_loaded(model.info)
            fields = model.info.model_dump(include={"version", "engine", "precision"})
            logger.info("loaded", extra={"model": model.info.name, **fields})

    def without_large_images(self) -> AbstractContextManager[None]:
        """They wait, while their memory is needed for something else."""
        return self._pixels.hold(MAX_PIXELS * 3 // 4)

    def model(self, name: str | None) -> Model:
        if name is None:
            return next(iter(self.models.values()))
        if (model := self.models.get(name)) is None:
            raise NotFoundError(f"No such model is loaded. There is: {', '.join(self.models)}.")
        return model

    def required_keeper(self) -> Keeper:
        if self.keeper is None:
            raise NotFoundError("This server keeps no photos. Start it with --keep DIR.")
        return self.keeper

    def check_room(self) -> None:
        if self._depth >= self._capacity:
            raise OverloadedError("The server is at capacity. Try again in a second.")

    async def run[Result](self, model: Model, job: Callable[[], Result]) -> Result:
        """Queue a job. If the caller is cancelled before its turn, it never runs."""
        queued = time.perf_counter()

        def timed_job() -> Result:
            metrics.STAGES.labels(model.info.name, "queue").observe(time.perf_counter() - queued)
            return job()

        self._count(+1)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, timed_job)
        finally:
            self._count(-1)

    def predict(self, model: Model, source: Source, options: Options) -> Reply:
        """Blocks, so it belongs in a job."""
        name = model.info.name
        photo = self.photo(model, source)
        with metrics.STAGES.labels(name, "inference").time():
            outputs = model.infer(photo, options, alone=self._depth == 1)
        with metrics.STAGES.labels(name, "explanation").time():
            reply = model.explain(outputs, photo, options)
        metrics.record_prediction(reply)
        return reply

    def photo(self, model: Model, source: Source) -> Photo:
        """What the model sees of an upload. Blocks, so it belongs in a job."""
        with (
            metrics.STAGES.labels(model.info.name, "decode").time(),
            self.decoding(model, source, model.size) as image,
        ):
            return image.photo()

    @contextmanager
    def decoding(self, model: Model, source: Source, size: int) -> Iterator[Encoded]:
        """The image, with leave to decode it. Its pixels are freed when the block ends."""
        length = len(source) if isinstance(source, bytes) else source.seek(0, io.SEEK_END)
        # Some decoders take the whole file into memory, just to read its header.
        with self._file_bytes.hold(min(length, MAX_BYTES)):
            image = Encoded(source, size, model.levels)
            with self._pixels.hold(pixels := image.pixel_count):
                if pixels > MAX_PIXELS // 2:
                    release_memory()
                try:
                    yield image
                finally:
                    image.release()

    def _count(self, change: int) -> None:
        self._depth += change
        metrics.QUEUE_DEPTH.set(self._depth)
