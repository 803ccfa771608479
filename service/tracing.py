"""OpenTelemetry traces. Imported only when an OTLP endpoint is set.

FastAPI makes a span for each request once a provider exists; this adds one for each stage.
"""

import contextvars
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from protolens.service.metrics import StageHistogram
from protolens.service.workload import Workload

logger = logging.getLogger("protolens")

_PROTOCOL = "http/protobuf"


class _ContextPool(ThreadPoolExecutor):
    """Runs each job in its caller's context, which holds the request's span."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(contextvars.copy_context().run, job, *args, **kwargs)


class TracedWorkload(Workload):
    executor = _ContextPool


class _ExceptScrapes(Sampler):
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(self, *args: Any, **kwargs: Any) -> SamplingResult:
        result = self._sampler.should_sample(*args, **kwargs)
        scrape = result.attributes.get("url.path") == "/metrics"
        return SamplingResult(Decision.DROP) if scrape else result

    def get_description(self) -> str:
        return f"ExceptScrapes{{{self._sampler.get_description()}}}"


def start_tracing() -> Callable[[], None]:
    """Returns the function that sends the last spans."""
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if protocol and protocol != _PROTOCOL:
        logger.warning("Traces are sent as %s, usually to port 4318, not %s.", _PROTOCOL, protocol)
    resource = Resource.create({SERVICE_NAME: "protolens"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.sampler = _ExceptScrapes(provider.sampler)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    tracer = provider.get_tracer("protolens")

    def add_span(model: str, stage: str, seconds: float) -> None:
        end = time.time_ns()
        start = end - round(seconds * 1e9)
        tracer.start_span(stage, attributes={"protolens.model": model}, start_time=start).end(end)

    StageHistogram.listener = add_span
    for handler in logging.root.handlers:
        handler.addFilter(_add_trace_id)
    return provider.shutdown


def _add_trace_id(record: logging.LogRecord) -> bool:
    context = trace.get_current_span().get_span_context()
    if context.trace_flags.sampled:
        record.trace_id = trace.format_trace_id(context.trace_id)
    return True
