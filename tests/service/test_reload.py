"""SIGHUP and SIGKILL, on a server of two workers."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import httpx
import numpy as np
import psutil
import pytest

from protolens.runtime.bundle import PROBES, Bundle, content_version
from protolens.runtime.storage import file_hash
from tests.support import serving, wait_until


@pytest.fixture(scope="module")
def served(bundle_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reload")
    (folder / "current").symlink_to(bundle_of("tesnet"))
    (folder / "tmp").mkdir()
    flags = ("--workers", 2, "--threads", 1, "--engine", "onnxruntime")
    with serving(folder, "current", *flags, environment={"TMPDIR": str(folder / "tmp")}) as server:
        wait_until(lambda: loads(server) == 2, 120)
        yield server


def loads(server):
    return server.log.read_text().count('"loaded"')


def reload_with(server, bundle):
    link = server.log.with_name("current")
    link.unlink()
    link.symlink_to(bundle)
    server.process.send_signal(signal.SIGHUP)


@contextmanager
def traffic(server, photo):
    """Yields the kinds that answered. Any failure is raised."""
    kinds, done = [], threading.Event()

    def send():
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            while not done.wait(0.02):
                reply = client.post("/predict", content=photo.read_bytes()).raise_for_status()
                kinds.append(reply.json()["model"]["kind"])

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(send) for _ in range(3)]
        try:
            wait_until(lambda: kinds)
            yield kinds
        finally:
            done.set()
            for client in clients:
                client.result()


def with_wrong_probes(folder):
    """Its hashes are right, so only a worker that runs it can tell."""
    bundle, probes = Bundle.open(folder), dict(np.load(folder / PROBES))
    np.savez(folder / PROBES, **probes | {"whole": -probes["whole"]})
    files = bundle.sidecar.files | {PROBES: file_hash(folder / PROBES)}
    sidecar = bundle.sidecar.model_copy(update={"files": files})
    sidecar = sidecar.model_copy(update={"version": content_version(sidecar)})
    replace(bundle, sidecar=sidecar).write_sidecar()
    return folder


def test_a_bundle_that_fails_its_check_replaces_nothing(served, bundle_of, photo, tmp_path):
    wrong = with_wrong_probes(shutil.copytree(bundle_of("prototree"), tmp_path / "wrong"))
    with traffic(served, photo) as kinds:
        for bundle, cause in {tmp_path: "is not a bundle", wrong: "start-up probes"}.items():
            reload_with(served, bundle)
            wait_until(lambda cause=cause: cause in served.log.read_text())
    assert (set(kinds), loads(served)) == ({"tesnet"}, 2)


def test_all_workers_switch_and_no_request_is_lost(served, bundle_of, photo):
    with traffic(served, photo) as kinds:
        reload_with(served, bundle_of("prototree"))
        wait_until(lambda: loads(served) == 4 and kinds[-9:] == ["prototree"] * 9)
    assert kinds[0] == "tesnet"
    lines = served.client.get("/metrics").text.splitlines()
    [loaded] = [line for line in lines if line.startswith("protolens_model_info")]
    assert 'kind="prototree"' in loaded


def test_a_killed_server_leaves_no_worker_and_no_copy(served):
    workers, temporary = psutil.Process(served.process.pid).children(), served.log.with_name("tmp")
    assert len(workers) == 2
    assert list(temporary.rglob("model.onnx"))
    served.process.kill()

    def ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, workers)))
    assert not list(temporary.glob("protolens-*"))
