import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import serving

STAGES = ["queue", "decode", "inference", "explanation"]
ONE, BATCH, UNSAMPLED = (digit * 32 for digit in "123")
CALLER = "a" * 16


def within(trace, flags="01"):
    return {"traceparent": f"00-{trace}-{CALLER}-{flags}"}


@pytest.fixture(scope="module")
def sent(bundle_of, photo, tmp_path_factory):
    """What a collector got from a server that stopped before its first timed export."""
    received = ExportTraceServiceRequest()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            received.MergeFromString(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "600000",
            "PROTOLENS_ENGINE": "onnxruntime",
        }
        folder, image = tmp_path_factory.mktemp("tracing"), photo.read_bytes()
        with serving(folder, bundle_of("tesnet"), environment=environment) as server:
            server.client.post("/predict", content=image, headers=within(ONE))
            server.client.post("/predict", content=image, headers=within(UNSAMPLED, "00"))
            files = [("image", image)] * 3
            server.client.post("/predict/batch", files=files, headers=within(BATCH))
            server.client.get("/metrics")
        collector.shutdown()
    (batch,) = received.resource_spans
    spans = [span for scope in batch.scope_spans for span in scope.spans]
    return SimpleNamespace(spans=spans, resource=batch.resource, log=server.log.read_text())


def spans_of(sent, trace):
    return [span for span in sent.spans if span.trace_id.hex() == trace]


def test_a_request_joins_its_callers_trace_with_its_stages_in_order(sent):
    spans = spans_of(sent, ONE)
    (request,) = (span for span in spans if span.parent_span_id.hex() == CALLER)
    assert request.name == "POST /predict"
    stages = [span for span in spans if span.name in STAGES]
    assert [span.name for span in stages] == STAGES
    assert {span.parent_span_id for span in stages} <= {span.span_id for span in spans}
    for span in stages:
        assert request.start_time_unix_nano <= span.start_time_unix_nano < span.end_time_unix_nano
    resource = {each.key: each.value.string_value for each in sent.resource.attributes}
    assert resource["service.name"] == "protolens"


def test_each_image_of_a_batch_has_its_stages(sent):
    names = [span.name for span in spans_of(sent, BATCH)]
    assert [names.count(stage) for stage in STAGES] == [3] * 4


def test_scrapes_and_unsampled_requests_leave_no_spans(sent):
    assert {span.trace_id.hex() for span in sent.spans} == {ONE, BATCH}


def test_the_access_log_names_the_trace(sent):
    lines = [json.loads(line) for line in sent.log.splitlines() if '"request_id"' in line]
    assert [line.get("trace_id") for line in lines] == [ONE, None, BATCH]


def test_without_an_endpoint_no_exporter_is_loaded(bundle_of):
    script = (
        "import sys; from protolens.service.bento import Protolens;"
        "Protolens.inner.prepare(); Protolens();"
        "print([name for name in sys.modules if 'otlp' in name or 'service.tracing' in name])"
    )
    environment = {"PROTOLENS_BUNDLES": str(bundle_of("tesnet")), "PROTOLENS_ENGINE": "onnxruntime"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.stdout.strip() == "[]", done.stderr
