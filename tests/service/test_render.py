"""`/render`, `/preview`, `predict --render`, and the page's files."""

import io
import json
import shutil
import subprocess
import sys

import pytest
from PIL import ExifTags, Image

from protolens.cli.main import main


def test_the_route_and_the_command_draw_the_same_picture(server, bundle_of, kind, photo, tmp_path):
    response = server.client.post(f"/render?model={kind}", files={"image": photo.read_bytes()})
    assert response.headers["content-type"] == "image/png"
    assert main(["predict", str(bundle_of(kind)), str(photo), "--render", str(tmp_path)]) == 0
    assert (tmp_path / f"{photo.stem}.png").read_bytes() == response.content


@pytest.mark.parametrize("route", ["/render", "/preview"])
def test_a_bad_image_is_refused_as_by_predict(server, photo, route):
    for body in (b"", b"plain words", photo.read_bytes()[:900]):
        one, other = (server.client.post(each, content=body) for each in (route, "/predict"))
        assert one.is_client_error
        assert (one.status_code, one.json()["error"]["code"]) == (
            other.status_code,
            other.json()["error"]["code"],
        )


def test_a_preview_is_upright_reduced_and_bare(server):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (3000, 1500)).save(file, "JPEG", exif=exif, comment="at home")
    content = server.client.post("/preview", content=file.getvalue()).content
    assert Image.open(io.BytesIO(content)).size == (640, 1280)
    assert not Image.open(io.BytesIO(content)).getexif()
    assert b"at home" not in content


def test_only_the_pages_own_files_are_served(server):
    assert "default-src 'self'" in server.client.get("/").headers["content-security-policy"]
    assert server.client.get("/static/page.js").headers["content-type"].startswith("text/javas")
    assert server.client.get("/static/app.py").json()["error"]["code"] == "not_found"


def test_serving_starts_without_the_drawing_code():
    check = (
        "import sys, protolens.service.app;"
        "assert not {'protolens.runtime.render', 'fontTools'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", check], check=True, timeout=120)


def test_each_image_gets_its_own_file_and_none_is_replaced(bundle_of, photo, tmp_path, capsys):
    images, out = tmp_path / "images", tmp_path / "new/out"
    for name in ("a/1.jpg", "b/1.jpg", "b/1.png", "own.png"):
        (images / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, images / name)
    (images / "broken.jpg").write_bytes(b"plain words")
    command = ["predict", str(bundle_of("tesnet")), str(images), "--engine", "onnxruntime"]

    assert main([*command, "--render", str(out)]) == 1
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = [out / f"{name}.png" for name in ("a-1", "b-1", "b-1-2", "own")]
    assert [line["render"] for line in lines if "label" in line] == list(map(str, expected))
    assert sorted(out.iterdir()) == sorted(expected)

    assert main([*command, "--render", str(out)]) == 1
    assert "add --overwrite" in capsys.readouterr().err
    assert main([*command, "--render", str(images), "--overwrite"]) == 1
    assert "is one of the images" in capsys.readouterr().err
    assert (images / "own.png").read_bytes() == photo.read_bytes()
