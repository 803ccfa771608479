"""The Jobs' own commands, variables and user, on a tiny recipe.

The `train` image is several gigabytes, so the CPU image stands in, with this host's torch mounted.
"""

import shutil
import socket
import sysconfig
from contextlib import ExitStack

import pytest

from protolens.runtime.model import Model
from protolens.training.recipes import to_toml
from tests.deploy import images
from tests.deploy.pod import container_command
from tests.deploy.tools import only, own_network, rendered, running
from tests.support import tiny_recipe

TORCHRUN = '#!/bin/sh\nexec python -m torch.distributed.run "$@"\n'
HOSTS = ("protolens-train-0.protolens-train", socket.gethostname())


@pytest.fixture(scope="module")
def image():
    images.build("cpu", "protolens:plain")
    try:
        yield images.mount("protolens:plain")
    finally:
        images.buildah("rm", "--all")


def run_pods(image, folder, job, containers, variables):
    """Each container in turn, in all pods at once."""
    (folder / "torchrun").write_text(TORCHRUN)
    (folder / "torchrun").chmod(0o755)
    mounts = {"/mnt": sysconfig.get_path("purelib"), "/usr/bin/torchrun": folder / "torchrun"}
    spec, count = job["template"]["spec"], job.get("completions", 1)
    for container in containers:
        with ExitStack() as stack:
            pods = {}
            for index in range(count):
                own = {"JOB_COMPLETION_INDEX": index} if "completionMode" in job else {}
                values = variables | own | {"PYTHONPATH": "/mnt"}
                filled = container | {"env": [{"name": n, "value": v} for n, v in values.items()]}
                command = container_command(spec, filled, image, folder, None, mounts, HOSTS)
                log = folder / f"{container['name']}-{index}.log"
                pods[log] = stack.enter_context(running(log, *command))
            for log, pod in pods.items():
                assert pod.wait(900) == 0, log.read_text()


@pytest.mark.parametrize("form", ["job", "multi-node"])
def test_the_job_trains_and_exports(image, form, drawn, photo, tmp_path):
    objects, work = rendered(f"training/{form}"), tmp_path / "work"
    job, settings = only(objects, "Job")["spec"], only(objects, "ConfigMap")["data"]
    shutil.copytree(drawn / "images", work / settings["DATA"].removeprefix("/volume/"))
    (work / "tiny.toml").write_text(to_toml(tiny_recipe("tesnet")))
    spec = job["template"]["spec"]
    # A pod that is started again finds the run, and neither fails nor trains anew.
    containers = [*spec["initContainers"] * 2, *spec["containers"]]
    with own_network():
        run_pods(image, tmp_path, job, containers, settings | {"RECIPE": "/volume/tiny.toml"})
    model = Model(work / settings["BUNDLE"].removeprefix("/volume/"))
    assert model.predict(photo.read_bytes()).model.name == settings["NAME"]
