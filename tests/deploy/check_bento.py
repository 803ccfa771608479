"""`bentoml serve` and `bentoml build`, in a copy of the project."""

import os
import shutil
import subprocess
import sys
import tomllib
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
def bentoml_serve(folder, *arguments, **variables):
    port, log = free_port(), folder / "serve.log"
    url, address = f"http://127.0.0.1:{port}", ("--host", "127.0.0.1", "--port", port)
    options = {"cwd": folder, "env": os.environ | variables}
    with running(log, BENTOML, "serve", *arguments, *address, **options) as process:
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


def test_a_built_bento_answers_without_the_checkout(project, bundle, photo, tmp_path):
    shutil.copytree(bundle, project / "bundles/first")
    packages = ("runtime", "schemas", "service")
    files = [each.relative_to(project) for name in packages for each in (project / name).rglob("*")]
    run(BENTOML, "build", cwd=project, seconds=300)
    shutil.rmtree(project)
    (bento,) = tmp_path.glob("home/bentos/protolens/*/")
    # An installed Protolens would hide a missing file, so they are also looked for.
    assert [file for file in files if not (bento / "src" / file).exists()] == []
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = (bento / "env/python/requirements.txt").read_text().splitlines()
    assert len(listed) >= len(needed)
    with bentoml_serve(tmp_path, "protolens:latest") as client:
        assert client.post("/predict", content=photo.read_bytes()).json()["label"]
        assert client.get("/").is_success
