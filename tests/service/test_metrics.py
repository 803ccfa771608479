import io
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.support import serving, wait_until


class Scrape:
    def __init__(self, server):
        # A new connection each time, so that any worker may answer.
        self.text = httpx.get(f"{server.url}/metrics", timeout=30, trust_env=False).text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        found = [
            sample.value
            for sample in self.samples
            if sample.name == f"protolens_{name}" and labels.items() <= sample.labels.items()
        ]
        assert found, f"no series {name} {labels}"
        return sum(found)


@pytest.fixture(scope="module")
def two_workers(bundle_of, tmp_path_factory):
    flags = ("--workers", 2, "--threads", 1, "--max-queue", 10, "--engine", "onnxruntime")
    # As in an image that BentoML built, where its supervisor would leave a killed worker dead.
    environment = {"BENTOML_CONTAINERIZED": "true"}
    folder = tmp_path_factory.mktemp("metrics")
    with serving(folder, bundle_of("tesnet"), *flags, environment=environment) as server:
        wait_until(lambda: Scrape(server)("queue_capacity") == 20, 120)
        yield server


def noise():
    file = io.BytesIO()
    pixels = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def test_series_exist_before_their_first_event(two_workers):
    scrape = Scrape(two_workers)
    (model,) = two_workers.client.get("/models").json()["models"]
    loaded = {key: model[key] for key in ("kind", "version", "engine", "precision")}
    assert scrape("model_info", model="tesnet", **loaded) == 1
    assert scrape("requests_total", route="/predict", status="500") == 0
    assert scrape("refusals_total", code="overloaded") == 0
    assert scrape("workers") == 2
    assert scrape("resident_memory_bytes") > 50e6


def test_counts_over_all_workers_match_the_replies(two_workers, drawn):
    bodies = [file.read_bytes() for file in sorted(drawn.glob("images/test/*/*"))] + [noise()] * 4
    before = Scrape(two_workers)

    def post(body):
        return httpx.post(f"{two_workers.url}/predict", content=body, trust_env=False, timeout=60)

    with ThreadPoolExecutor(4) as pool:
        replies = [each.json() for each in pool.map(post, bodies)]
    assert post(b"text").status_code == 415
    wait_until(lambda: "415" in Scrape(two_workers).text)
    after = Scrape(two_workers)

    def grew(name, **labels):
        return after(name, **labels) - before(name, **labels)

    answered = {"route": "/predict", "model": "tesnet", "status": "200"}
    assert grew("requests_total", **answered) == len(replies)
    assert grew("request_duration_seconds_count", **answered) == len(replies)
    assert grew("refusals_total", code="not_an_image") == 1
    labels = [each["label"] for each in replies]
    assert all(grew("predictions_total", label=each) == labels.count(each) for each in labels)
    assert grew("unfamiliar_images_total") == sum(not each["familiar"] for each in replies) > 0
    assert grew("reviews_total") == sum(each["review"] for each in replies)
    total = sum(each["probability"] for each in replies)
    assert grew("prediction_probability_sum") == pytest.approx(total, abs=0.01)
    assert after("queue_depth") == 0
    stages = ("queue", "decode", "inference", "explanation")
    seconds = [after("stage_duration_seconds_sum", stage=stage) for stage in stages]
    assert min(seconds) > 0
    assert sum(seconds) < after("request_duration_seconds_sum", route="/predict")


def test_no_text_from_a_request_becomes_a_label(two_workers, photo):
    client = two_workers.client
    client.get("/marker")
    client.get("/models/marker")
    client.get("/models/tesnet/prototypes/marker.jpg")
    client.post("/predict?model=marker", content=photo.read_bytes())
    client.post("/v1/models/marker:predict", json={})
    client.request("PATCH", "/predict?marker=1", headers={"x-request-id": "marker"})
    scrape = Scrape(two_workers)
    assert "marker" not in scrape.text
    assert scrape("requests_total", route="other", model="", status="404") == 1
    assert scrape("requests_total", route="/models/{name}", model="", status="404") == 1


def test_a_killed_worker_keeps_its_counts_and_is_replaced(two_workers, photo):
    two_workers.client.post("/predict", content=photo.read_bytes()).raise_for_status()
    predictions = Scrape(two_workers)("predictions_total")
    children = psutil.Process(two_workers.process.pid).children()
    next(child for child in children if "--worker-id" in child.cmdline()).kill()
    time.sleep(0.5)
    scrape = Scrape(two_workers)
    assert (scrape("workers"), scrape("queue_capacity")) == (1, 10)
    assert scrape("predictions_total") == predictions
    wait_until(lambda: Scrape(two_workers)("queue_capacity") == 20, 120)
