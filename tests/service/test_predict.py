import gzip
import io
import json
import socket
from urllib.parse import urlsplit

import pytest
from PIL import Image

from protolens.runtime.images import MAX_BYTES
from protolens.schemas.reply import Reply
from protolens.service.multipart import MAX_BATCH


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def test_raw_and_multipart_bodies_get_one_reply_whatever_they_are_called(server, photo, kind):
    data, path = photo.read_bytes(), f"/predict?model={kind}"
    raw = server.client.post(path, content=data, headers={"content-type": "text/plain"})
    form = server.client.post(path, files={"image": ("notes.png", data, "application/pdf")})
    assert Reply.model_validate(raw.json()).model.name == kind
    assert form.json() == raw.json()


def test_the_first_bundle_is_the_default(server, photo):
    reply = server.client.post("/predict", content=photo.read_bytes()).json()
    assert reply["model"]["name"] == "tesnet"
    patch = server.client.get(reply["explanation"]["evidence"][0]["prototype"]["patch"])
    assert (patch.headers["content-type"], patch.content[:2]) == ("image/jpeg", b"\xff\xd8")


def test_models_show_their_engine_and_their_reasoning(server, model):
    listed = {each["name"]: each for each in server.client.get("/models").json()["models"]}
    assert listed[model.info.name] == model.info.model_dump(mode="json")
    detail = server.client.get(f"/models/{model.info.name}").json()
    assert detail["decision"] == model.sidecar.decision.model_dump(mode="json")


def test_bad_requests_name_their_cause(server, photo):
    post, data = server.client.post, photo.read_bytes()
    assert error_of(post("/predict")) == (400, "empty_image")
    assert error_of(post("/predict", content=data[:3000])) == (400, "damaged_image")
    assert error_of(post("/predict", content=str(photo))) == (415, "not_an_image")
    assert error_of(post("/predict", files={"image": (None, server.url)})) == (400, "bad_request")
    assert error_of(post("/predict", files={"photo": data})) == (400, "bad_request")
    assert error_of(post("/predict?model=dogs", content=data)) == (404, "not_found")
    assert error_of(post("/predict?heatmap=true", content=data)) == (400, "bad_request")
    assert error_of(server.client.get("/predict")) == (405, "method_not_allowed")
    assert error_of(server.client.get("/models/tesnet/prototypes/999.jpg")) == (404, "not_found")


def test_a_body_over_the_limit_is_refused_before_it_is_sent(server):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=10) as connection:
        head = f"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_one_bad_image_in_a_batch_fails_alone(server, photo):
    data = photo.read_bytes()
    parts = [("image", each) for each in (data, b"text", data)]
    first, bad, last = server.client.post("/predict/batch", files=parts).json()["results"]
    assert first == last == server.client.post("/predict", content=data).json()
    assert bad["error"]["code"] == "not_an_image"
    too_many = server.client.post("/predict/batch", files=[("image", b"x")] * (MAX_BATCH + 1))
    assert error_of(too_many) == (413, "too_large")


def test_a_request_is_logged_by_its_id_without_its_data(server, photo):
    files = {"image": ("private-name.jpg", photo.read_bytes())}
    given = server.client.post("/predict", files=files, headers={"x-request-id": "trace-7"})
    made = server.client.get("/models", headers={"x-request-id": "<b>"})
    assert (given.headers["x-request-id"], made.headers["x-request-id"].isalnum()) == (
        "trace-7",
        True,
    )
    log = server.log.read_text()
    [line] = [json.loads(each) for each in log.splitlines() if "trace-7" in each]
    assert (line["route"], line["model"], line["status"]) == ("/predict", "tesnet", 200)
    assert "private-name" not in log


@pytest.mark.parametrize("lost", [3, 60, 2000])
def test_a_batch_that_is_cut_off_is_refused(server, photo, lost):
    whole = server.client.build_request("POST", "/", files=[("image", photo.read_bytes())] * 3)
    headers = {"content-type": whole.headers["content-type"]}
    response = server.client.post("/predict/batch", content=whole.read()[:-lost], headers=headers)
    assert (response.status_code, "cut off" in response.text) == (400, True)


@pytest.mark.parametrize("path", ["/predict", "/v1/models/tesnet:predict"])
def test_a_compressed_body_is_refused_as_such(server, photo, path):
    packed, headers = gzip.compress(photo.read_bytes()), {"content-encoding": "gzip"}
    response = server.client.post(path, content=packed, headers=headers)
    assert error_of(response) == (415, "compressed_body")


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF"])
def test_each_format_reads_the_same_as_part_of_a_batch(server, photo, form):
    options = {"compression": "tiff_lzw"} if form == "TIFF" else {}
    Image.open(photo).save(file := io.BytesIO(), form, **options)
    alone = server.client.post("/predict", content=file.getvalue()).raise_for_status().json()
    batch = server.client.post("/predict/batch", files=[("image", file.getvalue())] * 2)
    assert batch.json()["results"] == [alone] * 2


def test_a_reply_names_the_computation_that_made_it(server, photo):
    named = server.client.post("/predict", content=photo.read_bytes()).json()["model"]
    loaded = server.client.get("/models").json()["models"][0]
    assert named == {key: loaded[key] for key in ("name", "kind", "version", "engine", "precision")}


def test_pages_of_other_sites_get_no_leave_by_default(server):
    response = server.client.get("/models", headers={"origin": "https://example.com"})
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("size", [(2000, 1), (1, 60_000), (1, 1)])
@pytest.mark.parametrize("route", ["/predict", "/render", "/preview"])
def test_a_picture_of_any_shape_is_answered(server, route, size):
    Image.new("RGB", size).save(file := io.BytesIO(), "PNG")
    assert server.client.post(route, content=file.getvalue()).status_code == 200
