"""The Jobs' own commands and variables, as processes of this host on a tiny recipe."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from runtime.model import Model
from tests.deploy.tools import only, own_network, rendered, running
from tests.support import tiny_recipe
from training.recipes import to_toml


def run_pods(folder, spec, count, variables):
    """Each container in turn, in all pods at once. DNS is not there, so the first is loopback."""
    for container in (*spec["initContainers"], *spec["containers"]):
        *shell, script = container["command"]
        command = (*shell, script.replace("protolens-train-0.protolens-train", "127.0.0.1"))
        with ExitStack() as stack:
            pods = {}
            for index in range(count):
                log = folder / f"{container['name']}-{index}.log"
                own = {"JOB_COMPLETION_INDEX": str(index)} if count > 1 else {}
                pods[log] = stack.enter_context(running(log, *command, env=variables | own))
            for log, pod in pods.items():
                assert pod.wait(900) == 0, log.read_text()


@pytest.mark.parametrize("form", ["job", "multi-node"])
def test_the_job_trains_and_exports(form, drawn, photo, tmp_path):
    objects, recipe = rendered(f"training/{form}"), tmp_path / "tiny.toml"
    job, settings = only(objects, "Job")["spec"], only(objects, "ConfigMap")["data"]
    recipe.write_text(to_toml(tiny_recipe("tesnet")))
    variables = {name: value.replace("/work", str(tmp_path)) for name, value in settings.items()}
    variables |= {"RECIPE": str(recipe), "HOME": str(tmp_path)}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    shutil.copytree(drawn / "images", variables["DATA"])
    spec, count = job["template"]["spec"], job.get("completions", 1)
    with own_network():
        run_pods(tmp_path, spec, count, variables)
        # A pod that is started again finds the run, and neither fails nor trains anew.
        run_pods(tmp_path, spec | {"containers": []}, count, variables)
    assert (
        Model(Path(variables["BUNDLE"])).predict(photo.read_bytes()).model.name == settings["NAME"]
    )
