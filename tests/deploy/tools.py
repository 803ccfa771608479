"""Running the real programs that the deployment checks use."""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
K8S = ROOT / "k8s"
_NEW_NETWORK = 0x40000000


def run(*command, seconds=120, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=seconds, **options
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


@contextmanager
def running(log, *command, **options):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def own_network():
    """Only loopback, for this thread and all it starts: a pod may listen on every address."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as original:
        assert libc.unshare(_NEW_NETWORK) == 0, os.strerror(ctypes.get_errno())
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(original.fileno(), _NEW_NETWORK) == 0


def rendered(folder):
    return list(yaml.safe_load_all(run("kubectl", "kustomize", K8S / folder)))


def only(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def alert_rules():
    """The PrometheusRule's spec, which is a plain rule file."""
    return yaml.safe_load((K8S / "components/monitoring/alerts.yaml").read_text())["spec"]


def kserve_pod():
    """The pod's spec that KServe puts together, without its storage initializer."""
    objects = rendered("kserve")
    runtime = only(objects, "ServingRuntime")["spec"]
    predictor = only(objects, "InferenceService")["spec"]["predictor"]
    own = {
        key: predictor[key] for key in predictor.keys() - {"model", "minReplicas", "maxReplicas"}
    }
    return own | {key: runtime[key] for key in ("containers", "volumes")}
