"""The loaded models, and the bounded queue in front of the threads that run them."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from protolens.runtime.images import MAX_PIXELS, Encoded, Source
from protolens.runtime.model import Model
from protolens.schemas.errors import NotFoundError, OverloadedError, UserError
from protolens.schemas.reply import Options, Reply
from protolens.service import metrics
from protolens.service.settings import Settings

# About half a second of work with the default backbone, and room for a burst on one core.
_QUEUE_PER_THREAD, _QUEUE_SPARE = 16, 8


class PixelBudget:
    """Keeps the images being decoded at once within the pixels of one largest image."""

    def __init__(self) -> None:
        self._free = MAX_PIXELS
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


class Workload:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.models: dict[str, Model] = {}
        for folder in settings.bundles:
            model = Model(folder, settings.engine, settings.precision, settings.threads_per_worker)
            if self.models.setdefault(model.info.name, model) is not model:
                raise UserError(
                    f"Two bundles are named {model.info.name}. Export one with another --name."
                )
            metrics.record_loaded(model.info)
        self.threads = max(model.threads for model in self.models.values())
        at_once = max(model.engine.batch_size for model in self.models.values())
        at_once = max(at_once, settings.threads_per_worker)
        self._capacity = settings.max_queue or _QUEUE_PER_THREAD * at_once + _QUEUE_SPARE
        self._depth = 0  # changed on the event loop only
        self._pool = ThreadPoolExecutor(self.threads, "inference")
        self._pixels = PixelBudget()
        metrics.QUEUE_CAPACITY.set(self._capacity)

    def model(self, name: str | None) -> Model:
        if name is None:
            return next(iter(self.models.values()))
        if name not in self.models:
            raise NotFoundError(f"No such model is loaded. There is: {', '.join(self.models)}.")
        return self.models[name]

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
        with (
            metrics.STAGES.labels(name, "decode").time(),
            self.decoding(source, model.size) as image,
        ):
            photo = image.photo()
        with metrics.STAGES.labels(name, "inference").time():
            outputs = model.infer(photo, options, alone=self._depth == 1)
        with metrics.STAGES.labels(name, "explanation").time():
            reply = model.explain(outputs, photo, options)
        metrics.record_prediction(reply)
        return reply

    @contextmanager
    def decoding(self, source: Source, size: int) -> Iterator[Encoded]:
        """The image, with leave to decode it. Its pixels are freed when the block ends."""
        image = Encoded(source, size)
        with self._pixels.hold(image.pixel_count):
            try:
                yield image
            finally:
                image.release()

    def _count(self, change: int) -> None:
        self._depth += change
        metrics.QUEUE_DEPTH.set(self._depth)
