"""Settings, the API key, and how a server behaves when it is busy, stopped or hurt."""

import asyncio
import json
import resource
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.service.connections import MAX_CONNECTIONS
from protolens.service.settings import load_settings
from protolens.service.workload import Workload
from tests.support import free_port, is_ready, protolens, serving, wait_until

KEY = {"Authorization": "Bearer sesame"}
KUBERNETES = {
    "PROTOLENS_PORT": "tcp://10.0.0.1:80",
    "PROTOLENS_SERVICE_HOST": "10.0.0.1",
    "PROTOLENS_SERVICE_PORT": "80",
    "PROTOLENS_SERVICE_PORT_HTTP": "80",
    "PROTOLENS_PORT_80_TCP": "tcp://10.0.0.1:80",
    "PROTOLENS_PORT_80_TCP_ADDR": "10.0.0.1",
    "PROTOLENS_CANARY_SERVICE_HOST": "10.0.0.2",
}


@pytest.fixture(scope="module")
def small(bundle_of, tmp_path_factory):
    """A keyed server with a short queue, started among files named like our packages."""
    folder = tmp_path_factory.mktemp("crowded")
    for name in ("service", "schemas", "runtime"):
        (folder / f"{name}.py").write_text("raise SystemExit('shadowed')")
    flags = ("--max-queue", 2, "--threads", 1, "--upload-timeout", 1.5, "--keep-alive", 2)
    variables = KUBERNETES | {"PROTOLENS_API_KEY": "sesame\n"}
    with serving(folder, bundle_of("tesnet"), *flags, environment=variables) as running:
        yield running


def connect(server):
    address = urlsplit(server.url)
    return socket.create_connection((address.hostname, address.port), timeout=30)


def begin_upload(server, data):
    """A connection that has sent its headers and half of `data`."""
    connection = connect(server)
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\nX-API-Key: sesame\r\nContent-Length: {len(data)}"
    connection.sendall(f"{head}\r\n\r\n".encode() + data[: len(data) // 2])
    return connection


def worker_of(server):
    [worker] = psutil.Process(server.process.pid).children()
    return worker


def test_the_key_guards_all_but_probes_metrics_and_the_page(small):
    for path in ("/livez", "/readyz", "/metrics", "/", "/v2/health/ready"):
        assert small.client.get(path).status_code == 200
    for path in ("/models", "/models/tesnet/prototypes/0.jpg", "/v1/models", "/v2", "/docs.json"):
        assert small.client.get(path).status_code == 401
        assert small.client.get(path, headers={"Authorization": "Bearer x"}).status_code == 401
        assert small.client.get(path, headers=KEY).status_code == 200
    assert "sesame" not in small.log.read_text()


def test_it_listens_on_loopback_and_never_loads_torch(small):
    family = (psutil.Process(small.process.pid), worker_of(small))
    sockets = [each for process in family for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert not [m.path for each in family for m in each.memory_maps() if "libtorch" in m.path]


def test_the_excess_gets_429_and_the_server_recovers(small, photo):
    def send(_):
        return small.client.post("/predict", content=photo.read_bytes(), headers=KEY)

    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(send, range(200)))
    assert {each.status_code for each in responses} == {200, 429}
    assert all("retry-after" in each.headers for each in responses if each.status_code == 429)
    assert send(0).status_code == 200


def test_slow_uploads_block_nobody_and_time_out(small, photo):
    stalled = [begin_upload(small, photo.read_bytes()) for _ in range(5)]
    assert small.client.post("/predict", content=photo.read_bytes(), headers=KEY).is_success
    for connection in stalled:
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 408"


def test_work_whose_caller_has_left_is_dropped(bundle_of):
    workload = Workload(load_settings(bundles=["a"]), [Model(bundle_of("tesnet"), threads=1)])
    model, release, ran = workload.model(None), threading.Event(), []

    async def scenario():
        busy = asyncio.gather(*(workload.run(model, release.wait) for _ in range(workload.threads)))
        left = asyncio.create_task(workload.run(model, lambda: ran.append("left")))
        await asyncio.sleep(0)
        left.cancel()
        await asyncio.wait([left])
        release.set()
        await asyncio.gather(busy, workload.run(model, lambda: ran.append("stayed")))

    asyncio.run(scenario())
    assert ran == ["stayed"]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /livez HTTP/1.1\r\nHo", b"408"),
        (b"GET /" + b"a" * 40_000, b"431"),
        (b"GET /livez HTTP/1.1\r\n" + b"a: b\r\n" * 200, b"431"),
        (b"\x16\x03\x01 not HTTP", b"400"),
    ],
    ids=["half sent", "long URL", "many headers", "not HTTP"],
)
def test_a_bad_head_is_refused(small, sent, status):
    with connect(small) as connection:
        connection.sendall(sent)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.split()[1] == status
    assert json.loads(body)["error"]["message"]


@pytest.mark.parametrize(
    ("start", "repeated"),
    [(b"GET / HTTP/1.1\r\na: ", b"b"), (b"", b"GET /livez HTTP/1.1\r\nHost: x\r\n\r\n")],
    ids=["endless header", "requests sent ahead"],
)
def test_a_client_that_only_sends_is_cut_off(small, start, repeated):
    with connect(small) as connection, pytest.raises(ConnectionError):
        connection.sendall(start + repeated * (2**25 // len(repeated)))


def test_the_quietest_connection_gives_way_to_a_new_one(server):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        first, *_ = (stack.enter_context(connect(server)) for _ in range(MAX_CONNECTIONS + 1))
        assert first.recv(1) == b""
        assert is_ready(server.url)


def test_an_idle_connection_lasts_as_long_as_it_is_set_to(small):
    with connect(small) as unused, connect(small) as used:
        used.sendall(b"GET /livez HTTP/1.1\r\nHost: x\r\n\r\n")
        # BentoML's own 5 seconds would be too long for this.
        used.settimeout(4.5)
        assert used.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert unused.recv(1) == b""
    assert load_settings(bundles=["a"]).keep_alive > 600


def test_a_killed_worker_is_replaced_and_sigterm_loses_no_request(bundle_of, photo, tmp_path):
    data = photo.read_bytes()
    bundle = shutil.copytree(bundle_of("tesnet"), tmp_path / "bundle")
    with serving(tmp_path, bundle) as server:
        reply = server.client.post("/predict", content=data).json()
        link = reply["explanation"]["evidence"][0]["prototype"]["patch"]
        patch = server.client.get(link).raise_for_status().content
        # The new worker serves what the server opened, and not what the folder holds now.
        shutil.copytree(bundle_of("prototree"), bundle, dirs_exist_ok=True)
        worker_of(server).kill()
        wait_until(lambda: is_ready(server.url), 90)
        assert server.client.post("/predict", content=data).json() == reply
        assert server.client.get(link).content == patch
        with begin_upload(server, data) as connection:
            assert server.client.post("/predict", content=data).is_success
            server.process.terminate()
            wait_until(lambda: not is_ready(server.url))
            connection.sendall(data[len(data) // 2 :])
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(60) == 0
    with pytest.raises(httpx.ConnectError):
        httpx.get(server.url, trust_env=False)


def test_a_damaged_bundle_or_a_busy_port_stops_the_start(bundle_of, tmp_path, server):
    damaged = shutil.copytree(bundle_of("tesnet"), tmp_path / "damaged")
    (damaged / "model.onnx").write_bytes(b"")
    result = protolens("serve", damaged, "--port", free_port())
    assert (result.returncode, "hash has changed" in result.stderr) == (1, True)
    result = protolens("serve", bundle_of("tesnet"), "--port", urlsplit(server.url).port)
    assert (result.returncode, "already in use" in result.stderr) == (1, True)


def test_flags_win_over_variables_and_a_misspelt_one_is_reported(monkeypatch):
    for name, value in (KUBERNETES | {"PROTOLENS_THREADS": "3", "PROTOLENS_WORKERS": "2"}).items():
        monkeypatch.setenv(name, value)
    settings = load_settings(bundles=["a"], workers=1)
    assert (settings.port, settings.threads, settings.workers) == (3000, 3, 1)
    monkeypatch.setenv("PROTOLENS_APIKEY", "sesame")
    with pytest.raises(UserError, match="Did you mean PROTOLENS_API_KEY"):
        load_settings(bundles=["a"])


@pytest.mark.parametrize(
    "flags", [{"root_path": "/a b"}, {"root_path": "/../a"}, {"cors_origins": "example.com"}]
)
def test_a_prefix_or_origin_that_cannot_work_is_refused(flags):
    with pytest.raises(UserError, match="such as"):
        load_settings(bundles=["a"], **flags)


@pytest.mark.parametrize(
    ("cores", "gpus", "engine", "workers"),
    [(2, 0, None, 1), (20, 0, None, 3), (4, 2, None, 2), (20, 2, None, 4), (4, 2, "openvino", 1)],
)
def test_each_gpu_gets_as_many_workers_as_the_others(monkeypatch, cores, gpus, engine, workers):
    monkeypatch.setattr("protolens.service.settings.usable_cpus", lambda: cores)
    monkeypatch.setattr("protolens.service.settings.gpu_count", lambda: gpus)
    assert load_settings(bundles=["a"], engine=engine).worker_count == workers
