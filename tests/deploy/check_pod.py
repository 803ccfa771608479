"""The CPU image, run as the Deployment says, under load and watched by a real Prometheus."""

import io
import json
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest
import yaml
from PIL import Image

from protolens.runtime.images import MAX_PIXELS
from tests.deploy import images
from tests.deploy.pod import container_command
from tests.deploy.tools import (
    K8S,
    alert_rules,
    kserve_pod,
    only,
    own_network,
    rendered,
    run,
    running,
)
from tests.support import is_ready, wait_until

KEY = "a key for this check"
URL, PROMETHEUS = "http://127.0.0.1:3000", "http://127.0.0.1:9090"
REQUESTS, CLIENTS = 400, 4


@pytest.fixture(scope="module")
def built(bundle):
    images.build("cpu", "protolens:plain")
    images.build("cpu", "protolens:baked", bundle)
    try:
        mounted = {name: images.mount(f"protolens:{name}") for name in ("plain", "baked")}
        with own_network():
            yield SimpleNamespace(**mounted)
    finally:
        images.buildah("rm", "--all")


@pytest.fixture(scope="module")
def template():
    return only(rendered("base"), "Deployment")["spec"]["template"]


@contextmanager
def started(spec, container, image, folder, mounts=None):
    command = container_command(spec, container, image, folder, {"api-key": KEY}, mounts)
    headers, log, began = {"Authorization": f"Bearer {KEY}"}, folder / "log", time.monotonic()
    with (
        running(log, *command) as sandbox,
        httpx.Client(base_url=URL, headers=headers, timeout=120, trust_env=False) as client,
    ):
        probe = container["startupProbe"]
        patience = probe["periodSeconds"] * probe["failureThreshold"]
        wait_until(lambda: sandbox.poll() is not None or is_ready(URL), patience)
        assert sandbox.poll() is None, log.read_text()
        (server,) = psutil.Process(sandbox.pid).children()
        cpu = sum(sum(each.cpu_times()[:2]) for each in (server, *server.children()))
        print(f"\nReady in {time.monotonic() - began:.1f} s, {cpu:.1f} s of CPU")
        try:
            yield SimpleNamespace(client=client, server=server, sandbox=sandbox, log=log)
        finally:
            if sandbox.poll() is None:
                server.terminate()
                sandbox.wait(spec["terminationGracePeriodSeconds"])


def probe(container, name):
    """As the kubelet sends it: without the API key."""
    settings = container[name]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    url = f"http://127.0.0.1:{ports[settings['httpGet']['port']]}{settings['httpGet']['path']}"
    return httpx.get(url, timeout=settings["timeoutSeconds"], trust_env=False).status_code


def memory(server, field):
    """Bytes of VmRSS (now) or VmHWM (the peak), over the supervisor and its workers."""
    texts = (Path(f"/proc/{each.pid}/status").read_text() for each in (server, *server.children()))
    return sum(int(re.search(rf"{field}:\s+(\d+)", text)[1]) * 1024 for text in texts)


def query(expression):
    reply = httpx.get(f"{PROMETHEUS}/api/v1/query", params={"query": expression}, trust_env=False)
    values = (float(each["value"][1]) for each in reply.raise_for_status().json()["data"]["result"])
    return [value for value in values if not math.isnan(value)]


def test_the_image_is_small_and_has_no_torch(built):
    size = int(run("du", "--summarize", "--bytes", built.plain.root).split()[0])
    baked = int(run("du", "--summarize", "--bytes", built.baked.root).split()[0])
    print(f"\nThe image holds {size / 1e6:.0f} MB, and {baked / 1e6:.0f} MB with the bundle")
    ours = int(run("du", "--summarize", "--bytes", built.plain.root / "opt/venv").split()[0])
    print(f"Of that, {ours / 1e6:.0f} MB are Protolens and its libraries")
    assert ours < 600e6
    (packages,) = built.plain.root.glob("opt/venv/lib/*/site-packages")
    names = {each.name.partition("-")[0] for each in packages.glob("*.dist-info")}
    assert {"onnxruntime", "openvino", "protolens"} <= names
    assert not {"torch", "onnxruntime_gpu"} & names
    assert built.plain.config["User"] == "10001:10001"


def test_the_images_own_command_serves_a_mounted_bundle(built, template, bundle, photo, tmp_path):
    spec, config = template["spec"], built.plain.config
    container = spec["containers"][0] | {"command": config["Entrypoint"] + config["Cmd"], "env": []}
    with started(spec, container, built.plain, tmp_path, {"/bundle": bundle}) as pod:
        with ThreadPoolExecutor(1) as pool:
            files = [("image", photo.read_bytes())] * 64
            batch = pool.submit(pod.client.post, "/predict/batch", files=files)
            wait_until(lambda: 'stage="inference"' in pod.client.get("/metrics").text)
            # As process 1, which ignores any signal that it does not handle.
            pod.server.terminate()
            assert all("label" in each for each in batch.result().json()["results"])
        assert pod.sandbox.wait(30) == 0


def test_the_kserve_runtime_serves_what_kserve_mounts(built, bundle, tmp_path):
    spec = kserve_pod()
    with started(
        spec, spec["containers"][0], built.plain, tmp_path, {"/mnt/models": bundle}
    ) as pod:
        [name] = pod.client.get("/v1/models").json()["models"]
        assert pod.client.get(f"/v2/models/{name}/ready").json()["ready"]


def test_without_a_bundle_the_pod_fails_and_says_why(built, template, tmp_path):
    spec = template["spec"]
    command = container_command(
        spec, spec["containers"][0], built.plain, tmp_path, {"api-key": KEY}
    )
    with running(tmp_path / "log", *command) as sandbox:
        assert sandbox.wait(120) == 1
    assert "/bundle is not a bundle" in (tmp_path / "log").read_text()


class TestThePod:
    @pytest.fixture(scope="class")
    @classmethod
    def pod(cls, built, template, tmp_path_factory):
        spec, folder = template["spec"], tmp_path_factory.mktemp("pod")
        with started(spec, spec["containers"][0], built.baked, folder) as pod:
            pod.container = spec["containers"][0]
            yield pod

    @pytest.fixture(scope="class")
    @classmethod
    def latencies(cls, pod, template, photo, tmp_path_factory):
        """Seconds for each request of a load, by the client's clock, with Prometheus running."""
        folder, marks = tmp_path_factory.mktemp("prometheus"), template["metadata"]["annotations"]
        groups = [group | {"interval": "2s"} for group in alert_rules()["groups"]]
        (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
        target = {
            "targets": [f"127.0.0.1:{marks['prometheus.io/port']}"],
            "labels": {"namespace": "protolens", "pod": "protolens-0"},
        }
        job = {"job_name": "pods", "metrics_path": marks["prometheus.io/path"]}
        config = {
            "global": {"scrape_interval": "2s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [job | {"static_configs": [target]}],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = ("--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:9090")
        image = photo.read_bytes()

        def timed(_):
            began = time.perf_counter()
            pod.client.post("/predict", content=image).raise_for_status()
            return time.perf_counter() - began

        with running(folder / "log", "prometheus", *flags, "--storage.tsdb.path=data", cwd=folder):
            wait_until(lambda: "Server is ready" in (folder / "log").read_text(), 60)
            wait_until(lambda: query("protolens_workers"), 60)
            with ThreadPoolExecutor(CLIENTS) as pool:
                seconds = list(pool.map(timed, range(REQUESTS)))
            wait_until(lambda: query("sum(protolens_predictions_total)") >= [REQUESTS])
            wait_until(lambda: query("model:protolens_predictions:increase1h > 0"))
            yield seconds

    def test_it_runs_unprivileged_and_answers_its_probes(self, pod):
        for name in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert probe(pod.container, name) == 200
        assert httpx.get(f"{URL}/models", trust_env=False).status_code == 401
        assert pod.client.get("/").is_success
        assert "Not using" not in pod.log.read_text(), "a faster engine failed to load"
        (worker,) = pod.server.children()
        status = Path(f"/proc/{worker.pid}/status").read_text()
        assert set(worker.uids()) == {10001}
        assert re.search(r"CapEff:\s+0+\n", status)
        mounts = Path(f"/proc/{worker.pid}/mounts").read_text()
        assert re.search(r" / \w+ ro,", mounts)

    def test_prometheus_agrees_with_the_client(self, pod, latencies):
        buckets = 'protolens_request_duration_seconds_bucket{route="/predict", status="200"}'
        (theirs,) = query(f"histogram_quantile(0.95, sum by (le) (rate({buckets}[1h])))")
        ours = np.quantile(latencies, 0.95)
        text = pod.client.get("/metrics").text
        edges = sorted(set(map(float, re.findall(r'request_duration\S*le="([\d.]+)"', text))))
        print(f"\np95: Prometheus {1000 * theirs:.0f} ms, the client {1000 * ours:.0f} ms")
        assert len(edges) > 10
        assert abs(np.searchsorted(edges, theirs) - np.searchsorted(edges, ours)) <= 1
        assert query('sum(protolens_requests_total{route="/predict"})') == [REQUESTS]
        run("promtool", "check", "metrics", input=text)

    def test_every_dashboard_query_returns_data(self, latencies):
        dashboard = json.loads((K8S / "components/monitoring/dashboard.json").read_text())
        values = {"$namespace": "protolens", "$model": ".+", "$__rate_interval": "10m"}
        queries = [
            each["expr"] for panel in dashboard["panels"] for each in panel.get("targets", [])
        ]
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f"{series} unless on ({label}) vector(1)")
        assert len(queries) > 10
        for expression in queries:
            assert query(re.sub(r"\$\w+", lambda name: values[name[0]], expression)), expression
        rules = httpx.get(f"{PROMETHEUS}/api/v1/rules", trust_env=False).json()["data"]["groups"]
        assert {rule["health"] for group in rules for rule in group["rules"]} == {"ok"}

    def test_memory_stays_within_the_request_and_the_limit(self, pod, latencies):
        def allowed(kind):
            return float(pod.container["resources"][kind]["memory"].removesuffix("Gi")) * 2**30

        usual, side, file = memory(pod.server, "VmRSS"), math.isqrt(MAX_PIXELS), io.BytesIO()
        Image.new("RGBA", (side, side), (40, 90, 20, 200)).save(file, "PNG", compress_level=1)
        with ThreadPoolExecutor(6) as pool:
            calls = [
                pool.submit(pod.client.post, "/predict", content=file.getvalue()) for _ in range(6)
            ]
            while not all(call.done() for call in calls):
                assert probe(pod.container, "readinessProbe") == 200
                time.sleep(0.5)
        assert {call.result().status_code for call in calls} == {200}
        peak = memory(pod.server, "VmHWM")
        print(f"\nResident: {usual / 2**20:.0f} MiB under load, {peak / 2**20:.0f} MiB at the peak")
        assert usual < allowed("requests")
        assert peak < 0.75 * allowed("limits")

    def test_a_killed_worker_is_back_before_the_liveness_probe_gives_up(self, pod):
        (worker,), settings = pod.server.children(), pod.container["livenessProbe"]
        worker.kill()
        began = time.monotonic()
        wait_until(lambda: not worker.is_running() and is_ready(URL), 120)
        print(f"\nA killed worker was back in {time.monotonic() - began:.0f} s")
        assert time.monotonic() - began < settings["periodSeconds"] * (
            settings["failureThreshold"] - 1
        )
