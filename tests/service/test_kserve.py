"""KServe's V1 protocol and the Open Inference Protocol."""

import base64
import json
import os
import subprocess

import pytest

V1, V2 = "/v1/models/tesnet:predict", "/v2/models/tesnet/infer"


@pytest.fixture
def text(photo):
    return base64.b64encode(photo.read_bytes()).decode()


@pytest.fixture
def reply(server, photo):
    return server.client.post("/predict", content=photo.read_bytes()).json()


def tensor(*data, **changes):
    fields = {"name": "image", "datatype": "BYTES", "shape": [len(data)], "data": data}
    return {"inputs": [fields | changes]}


def test_each_form_of_an_instance_gives_the_same_reply(server, photo, text, reply):
    instances = [
        {"b64": text},
        {"image": {"b64": text}},
        {"image_bytes": {"b64": text}, "key": "1"},
        {"image_bytes": text},
        {"data": text},
        {"b64": f"data:image/jpeg;base64,{text}"},
        {"b64": base64.encodebytes(photo.read_bytes()).decode()},
        {"b64": base64.urlsafe_b64encode(photo.read_bytes()).decode().rstrip("=")},
    ]
    response = server.client.post("/v1/models/tesnet:explain", json={"instances": instances})
    assert response.json()["explanations"] == [reply] * len(instances)


def test_a_bad_instance_fails_alone(server, text):
    instances = [{"b64": each} for each in ("dGV4dA==", "https://example.com/a.jpg", text)]
    *bad, good = server.client.post(V1, json={"instances": instances}).json()["predictions"]
    assert [each["error"]["code"] for each in bad] == ["not_an_image", "bad_request"]
    assert good["label"]
    assert good["review"] == (not good["familiar"] or good["probability"] < 0.8)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (V1, {"inputs": []}, 400, "instances: Field required"),
        (V1, {"instances": [0] * 100_000}, 400, "not as a list of pixels"),
        (V1, {"instances": [[[0, 0, 0]]]}, 400, "must be like"),
        (V1, {"instances": [{"b64": ""}] * 65}, 413, "at most 64"),
        (V2, tensor(*[0] * 100_000, datatype="UINT8"), 400, "not as a list of pixels"),
        (V2, tensor(0, datatype="FP32"), 400, "BYTES"),
        (V2, tensor("", shape=[2]), 400, "shape"),
        (V2, tensor("dGV4dA=="), 415, "Image 0: This is not an image"),
        (V2, tensor("") | {"parameters": {"alternatives": -1}}, 400, "alternatives"),
        ("/v2/models/tesnet/versions/1/infer", tensor(""), 404, "version"),
    ],
    ids=range(10),
)
def test_a_bad_body_is_refused_in_its_protocols_form(server, path, body, status, cause):
    response = server.client.post(path, json=body)
    error = response.json()["error"]
    assert response.status_code == status
    assert cause in (error["message"] if path == V1 else error)


def test_v2_gives_what_its_metadata_promises(server, text, reply):
    metadata = server.client.get("/v2/models/tesnet").json()
    path = f"/v2/models/tesnet/versions/{metadata['versions'][0]}/infer"
    answer = server.client.post(path, json=tensor(text, text) | {"id": "7"}).json()
    assert (answer["id"], answer["model_version"]) == ("7", reply["model"]["version"])
    data = {each["name"]: each.pop("data") for each in answer["outputs"]}
    assert answer["outputs"] == [each | {"shape": [2]} for each in metadata["outputs"]]
    assert list(map(json.loads, data.pop("reply"))) == [reply] * 2
    assert data == {name: [reply[name]] * 2 for name in data}
    asked = tensor(text) | {"outputs": [{"name": "label"}]}
    assert len(server.client.post(V2, json=asked).json()["outputs"]) == 1


_KSERVE_CLIENT = """
import asyncio, base64, json, sys
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url, text):
    v1, v2 = (InferenceRESTClient(RESTConfig(protocol=each)) for each in ("v1", "v2"))
    ready = [await each.is_model_ready(url, "tesnet") for each in (v1, v2)]
    ready += [await v2.is_server_live(url), await v2.is_server_ready(url)]
    body = {"instances": [{"image": {"b64": text}}]}
    labels = [(await v1.infer(url, body, "tesnet"))["predictions"][0]["label"]]
    replies = (await v1.explain(url, "tesnet", body))["explanations"]
    binary = InferInput("image", [2], "BYTES")
    binary.set_data_from_numpy(np.array([base64.b64decode(text)] * 2, object), binary_data=True)
    for each in (InferInput("image", [1], "BYTES", [text]), binary):
        answer = await v2.infer(url, InferRequest("tesnet", [each]), "tesnet")
        labels += answer.get_output_by_name("label").data
        replies += map(json.loads, answer.get_output_by_name("reply").as_numpy())
    print(json.dumps([ready, labels, replies]))

asyncio.run(main(sys.argv[1], sys.stdin.read()))
"""


@pytest.mark.skipif("KSERVE_PYTHON" not in os.environ, reason="needs a Python that has kserve")
def test_kserve_s_own_client(server, text, reply):
    command = [os.environ["KSERVE_PYTHON"], "-c", _KSERVE_CLIENT, server.url]
    output = subprocess.check_output(command, input=text, text=True, timeout=120)
    assert json.loads(output.splitlines()[-1]) == [[True] * 4, [reply["label"]] * 4, [reply] * 4]
