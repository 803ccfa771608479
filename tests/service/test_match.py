import io

import pytest
from PIL import Image

from protolens.runtime.bundle import Bundle


def png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_what_a_match_saw_gives_its_similarity_alone(server, bundle_of, kind, photo):
    # At this size `seen` needs no rounding. A backbone of random weights feels half a pixel.
    side = 4 * Bundle.open(bundle_of(kind)).sidecar.preprocessing.size
    picture = Image.open(photo).resize((side, side))
    reply = server.client.post(f"/predict?model={kind}", content=png(picture)).json()
    matches = reply["explanation"]["evidence" if kind == "tesnet" else "steps"]
    assert matches
    for match in matches:
        query = {"model": kind, "prototype": match["prototype"]["id"]}
        found = server.client.post("/match", params=query, content=png(picture.crop(match["seen"])))
        assert found.json() == {
            "prototype": match["prototype"],
            "similarity": pytest.approx(match["similarity"], abs=0.03),
        }


def test_without_a_prototype_the_closest_come_first(server, photo):
    every, few = (
        server.client.post(path, content=photo.read_bytes()).json()["matches"]
        for path in ("/match", "/match?limit=2")
    )
    similarities = [each["similarity"] for each in every]
    assert similarities == sorted(similarities, reverse=True)
    assert len(every) == len(server.client.get("/models/tesnet").json()["prototypes"])
    assert few == every[:2]


def test_an_unknown_prototype_is_not_found(server, photo):
    response = server.client.post("/match?prototype=99999", content=photo.read_bytes())
    assert (response.status_code, response.json()["error"]["code"]) == (404, "not_found")
