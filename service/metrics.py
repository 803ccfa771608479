"""Prometheus metrics. Every label's values come from a fixed set, never from a request."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import psutil
from prometheus_client import Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector

from protolens.schemas.errors import UserError
from protolens.schemas.reply import ModelInfo, Reply

_SECONDS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 5, 10)


class StageHistogram(Histogram):
    # Set by tracing, to hear of each stage as it ends: its model, name and seconds.
    listener: ClassVar[Callable[[str, str, float], None] | None] = None

    def observe(self, amount: float, exemplar: dict[str, str] | None = None) -> None:
        super().observe(amount, exemplar)
        if StageHistogram.listener:
            model, stage = self._labelvalues
            StageHistogram.listener(model, stage, amount)


REQUESTS = Counter("protolens_requests", "Requests answered.", ["route", "model", "status"])
LATENCY = Histogram(
    "protolens_request_duration_seconds",
    "Time from a request's headers to the end of its reply.",
    ["route", "model", "status"],
    buckets=_SECONDS,
)
STAGES = StageHistogram(
    "protolens_stage_duration_seconds",
    "Time that one image spent in queue, decode, inference or explanation.",
    ["model", "stage"],
    buckets=(0.00025, 0.0005, 0.001, 0.0025, *_SECONDS),
)
REFUSALS = Counter("protolens_refusals", "Requests and batch items refused.", ["code"])
QUEUE_DEPTH = Gauge(
    "protolens_queue_depth", "Images waiting or being worked on.", multiprocess_mode="livesum"
)
QUEUE_CAPACITY = Gauge(
    "protolens_queue_capacity", "Depth at which requests get 429.", multiprocess_mode="livesum"
)
LOADED = Gauge(
    "protolens_model_info",
    "1 for each loaded model.",
    ["model", "kind", "version", "engine", "precision"],
    multiprocess_mode="livemax",
)
PREDICTIONS = Counter("protolens_predictions", "Images classified.", ["model", "label"])
UNFAMILIAR = Counter("protolens_unfamiliar_images", "Images unlike the training photos.", ["model"])
REVIEWS = Counter("protolens_reviews", "Answers that need review.", ["model"])
KEPT = Counter("protolens_kept_photos", "Photos that --keep stored or dropped.", ["outcome"])
PROBABILITY = Histogram(
    "protolens_prediction_probability",
    "Probability given to the label.",
    ["model"],
    buckets=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1),
)


def record_loaded(model: ModelInfo) -> None:
    _loaded(model).set(1)
    # A series that starts at zero lets rate() see its first event.
    UNFAMILIAR.labels(model.name)
    REVIEWS.labels(model.name)
    PROBABILITY.labels(model.name)
    LATENCY.labels("/predict", model.name, 200)
    for label in model.labels:
        PREDICTIONS.labels(model.name, label)
    for status in (200, 429, 500):
        REQUESTS.labels("/predict", model.name, status)
    for code in (UserError.code, *(error.code for error in UserError.__subclasses__())):
        REFUSALS.labels(code)


def record_unloaded(model: ModelInfo) -> None:
    """Workers cannot delete a series, so `exposition` leaves out those at zero."""
    _loaded(model).set(0)


def _loaded(model: ModelInfo) -> Gauge:
    return LOADED.labels(model.name, model.kind, model.version, model.engine, model.precision)


def record_prediction(reply: Reply) -> None:
    PREDICTIONS.labels(reply.model.name, reply.label).inc()
    PROBABILITY.labels(reply.model.name).observe(reply.probability)
    if not reply.familiar:
        UNFAMILIAR.labels(reply.model.name).inc()
    if reply.review:
        REVIEWS.labels(reply.model.name).inc()


def exposition() -> bytes:
    """The sum over all workers, through the folder that BentoML gives them."""
    memory = _worker_memory()
    families = list(MultiProcessCollector(None).collect())
    for family in families:
        if family.name == "protolens_model_info":
            family.samples = [sample for sample in family.samples if sample.value]
    workers = GaugeMetricFamily("protolens_workers", "Worker processes alive.", len(memory))
    resident = GaugeMetricFamily(
        "protolens_resident_memory_bytes", "Resident memory of all workers.", sum(memory)
    )
    return generate_latest(_Readings([*families, workers, resident]))


@dataclass(eq=False)
class _Readings(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _worker_memory() -> list[int]:
    """Resident bytes of each live worker. A dead one's gauges are dropped on the way."""
    memory = []
    for file in Path(os.environ["PROMETHEUS_MULTIPROC_DIR"]).glob("gauge_livesum_*.db"):
        worker = int(file.stem.rpartition("_")[2])
        if resident := _resident_bytes(worker):
            memory.append(resident)
        else:
            with suppress(FileNotFoundError):  # another worker was quicker
                mark_process_dead(worker)
    return memory


def _resident_bytes(pid: int) -> int:
    """0 for a process that has ended, even before the supervisor reaps it."""
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0
