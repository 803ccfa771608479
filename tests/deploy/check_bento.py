"""`bentoml serve` and `bentoml build`, in a copy of the project."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.deploy.tools import ROOT, run, running
from tests.support import free_port, is_ready, wait_until

BENTOML = Path(sys.executable).with_name("bentoml")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("BENTOML_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BENTOML_DO_NOT_TRACK", "true")
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.splitlines():
        (copy := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
    return tmp_path / "project"


@contextmanager
def bentoml_serve(folder, *arguments, program=BENTOML, **variables):
    port, log = free_port(), folder / "serve.log"
    url, address = f"http://127.0.0.1:{port}", ("--host", "127.0.0.1", "--port", port)
    options = {"cwd": folder, "env": os.environ | variables}
    with running(log, program, "serve", *arguments, *address, **options) as process:
        wait_until(lambda: process.poll() is not None or is_ready(url), 180)
        assert process.poll() is None, log.read_text()
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            yield client


def test_serve_takes_a_relative_path(project, bundle, photo):
    with bentoml_serve(project, PROTOLENS_BUNDLES=os.path.relpath(bundle, project)) as client:
        assert client.post("/predict", content=photo.read_bytes()).json()["label"]
        assert "protolens_predictions_total" in client.get("/metrics").text


def test_serve_without_a_bundle_says_so(project):
    command = [BENTOML, "serve", "--host", "127.0.0.1", "--port", str(free_port())]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "PROTOLENS_BUNDLES" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_built_bento_installs_its_wheel_and_answers(project, bundle, photo, tmp_path):
    shutil.copytree(bundle, project / "bundles/first")
    run(BENTOML, "build", cwd=project, seconds=300)
    shutil.rmtree(project)
    (bento,) = tmp_path.glob("home/bentos/protolens/*/")

    # The steps of its Dockerfile that concern Python, in an environment that has nothing else.
    steps = (bento / "env/docker/Dockerfile").read_text()
    stage, venv = tmp_path / "stage", tmp_path / "venv"
    for name in re.findall(r"^COPY \S+ \./(src/\S+)", steps, re.MULTILINE):
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (bento / name).copy(stage / name)
    run("uv", "venv", "--python", sys.executable, venv)
    options = {"cwd": stage, "env": os.environ | {"VIRTUAL_ENV": str(venv)}, "seconds": 900}
    run("uv", "pip", "install", "-r", bento / "env/python/requirements.txt", **options)
    run("sh", "-c", re.search(r"uv pip install --no-deps.*", steps)[0], **options)
    assert list(venv.glob("lib/*/site-packages/protolens/service/static/page.js"))
    assert not list(venv.glob("lib/*/site-packages/torch"))

    with bentoml_serve(tmp_path, "protolens:latest", program=venv / "bin/bentoml") as client:
        assert client.post("/predict", content=photo.read_bytes()).json()["label"]
        assert client.get("/").is_success
