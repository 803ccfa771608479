import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from protolens.cli.main import main
from protolens.runtime.storage import file_hash
from protolens.training.recipes import to_toml
from tests.support import COMMAND, free_port, protolens, tiny_recipe, wait_until


def test_predict_prints_the_http_reply_and_the_file(bundle_of, server, photo, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    shutil.copy(photo, tmp_path / "in/deep/a.JPG")
    (tmp_path / "in/broken.png").write_text("text")
    result = protolens("predict", bundle_of("tesnet"), "in", cwd=tmp_path)
    bad, good = map(json.loads, result.stdout.splitlines())
    served = server.client.post("/predict", content=photo.read_bytes()).json()
    assert good == {"file": os.path.join("in", "deep", "a.JPG"), **served}
    assert (bad["error"]["code"], result.returncode) == ("not_an_image", 1)


def test_evaluate_scores_the_replies_and_no_training_photo(model, drawn, tmp_path, capsys):
    data = shutil.copytree(drawn / "images/test", tmp_path / "data")
    right = [
        model.predict(path.read_bytes()).label == path.parent.name for path in data.glob("*/*")
    ]
    trained_on = {each.source for each in model.sidecar.prototypes}
    for path in drawn.glob("images/train/*/*"):
        if file_hash(path) in trained_on:
            shutil.copy(path, data / path.parent.name / f"seen-{path.name}")
    assert main(["evaluate", str(model.bundle.folder), str(data), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["count"], result["accuracy"]) == (len(right), sum(right) / len(right))
    assert sum(result["left_out"].values()) == len(trained_on)


def without(modules, *arguments):
    """Run the command as in an install that lacks these modules."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
    code += "; from protolens.cli.main import main"
    command = [sys.executable, "-c", f"{code}; sys.exit(main())", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_plain_install_evaluates_and_says_how_to_train(bundle_of, drawn, tmp_path):
    extras, data = ("torch", "scipy", "onnx", "timm", "openvino"), drawn / "images"
    assert "onnxruntime float32" in without(extras, "evaluate", bundle_of("tesnet"), data).stdout
    result = without(extras, "train", data, "--model", "tesnet", "--out", tmp_path / "run")
    assert (result.returncode, "[train]" in result.stderr) == (1, True)


def test_help_loads_no_heavy_library():
    assert "serve" in without(("numpy", "pydantic", "bentoml", "PIL"), "--help").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train {data} --out {new}", "Choose a kind"),
        ("train {data} --model tesnet --out {run}", "--overwrite"),
        ("train {new} --model tesnet --out {new}", "does not exist"),
        ("train {data} --model tesnet --backbone nonet --out {new}", "no model named"),
        ("train {new} --model tesnet --out {run}/run.json/below", "cannot be written"),
        ("train {data} --model tesnet --group ( --out {new}", "--group"),
        ("inspect {data} --group (", "--group"),
        ("report {new} --out {run}/run.json/report.html", "cannot be written"),
        ("export {bundle} --out {new}", "is a bundle"),
        ("export {run} --out {new} --name a/b", "cannot name"),
        ("export {run} --out {new} --data {bundle}", "give --data"),
        ("export {run} --out {new} --max-error 5", "between 0 and 1"),
        ("export {run} --out {new} --max-miss Ardel=0.01", "more held-out photos"),
        ("serve {run}", "is a run"),
        ("evaluate {run} {data}", "is a run"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(
    line, cause, run_of, bundle_of, drawn, tmp_path, capsys
):
    places = {"data": drawn / "images", "run": run_of("tesnet"), "bundle": bundle_of("tesnet")}
    assert main([word.format(new=tmp_path / "new", **places) for word in line.split()]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("largest_file", "place"), [(4000, "protolens-features"), (30_000, "protolens-scratch")]
)
def test_a_full_disk_is_named_and_leaves_nothing(largest_file, place, drawn, tmp_path):
    (tmp_path / "tiny.toml").write_text(to_toml(tiny_recipe("tesnet")))
    result = protolens(
        *("train", drawn / "images", "--recipe", "tiny.toml", "--out", "run"),
        cwd=tmp_path,
        env=os.environ | {"PROTOLENS_CACHE": "cache"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2),
    )
    assert f"no room for cache/{place}" in result.stderr.splitlines()[-1]
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert not [*tmp_path.rglob(".partial*"), *tmp_path.glob("run")]


def test_without_a_network_the_backbone_is_named(drawn, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    arguments = "train", drawn / "images", "--model", "tesnet", "--out", tmp_path / "run"
    result = protolens(*arguments, env=os.environ | offline)
    assert "needs a connection to huggingface.co" in result.stderr.splitlines()[-1]
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_a_stopped_up_leaves_no_process_and_no_draft(send, number, tmp_path):
    process = psutil.Popen(
        [COMMAND, "up", "--port", str(free_port())],
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    wait_until(lambda: list(tmp_path.glob("protolens-out/.partial*/*/drawn/images")), 120)
    children = process.children()
    send(process.pid, number)
    message = process.communicate(timeout=60)[1]
    assert (process.returncode, "Stopped" in message, "Traceback" in message) == (130, True, False)
    assert not psutil.wait_procs(children, 10)[1]
    assert not list(tmp_path.glob("protolens-out/*"))


@pytest.mark.parametrize(("command", "resumes"), [("train", True), ("export", False)])
def test_only_a_stopped_training_is_said_to_resume(command, resumes, monkeypatch, capsys):
    def stop(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"protolens.cli.{command}.{command}", stop)
    assert main([command, "source", "--out", "result"]) == 130
    assert ("resumes" in capsys.readouterr().err) == resumes
