"""A bundle from BentoML's model store, served below a prefix and to another site's pages."""

import os
from pathlib import Path

import pytest

from protolens.schemas.errors import UserError
from protolens.service.model_store import locate
from tests.support import protolens, serving

SITE = "https://app.example.com"


@pytest.fixture(scope="module")
def behind_proxy(bundle_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms")
    variables = {"BENTOML_HOME": str(folder / "home"), "PROTOLENS_ENGINE": "onnxruntime"}
    tag = protolens("store", bundle_of("prototree"), env=os.environ | variables).stdout
    assert tag.startswith("prototree:")
    flags = ("--root-path", "ai/vision/", "--cors-origins", "https://App.example.com:443/")
    variables["PROTOLENS_API_KEY"] = "sesame"
    with serving(folder, "prototree:latest", *flags, environment=variables) as server:
        server.client.headers["x-api-key"] = "sesame"
        yield server.client


@pytest.mark.parametrize("prefix", ["/ai/vision", ""], ids=["passed on", "stripped"])
def test_links_carry_the_prefix(behind_proxy, photo, prefix):
    reply = behind_proxy.post(f"{prefix}/predict", content=photo.read_bytes()).json()
    link = reply["explanation"]["steps"][0]["prototype"]["patch"]
    assert link.startswith("/ai/vision/models/prototree/")
    assert behind_proxy.get(link).headers["content-type"] == "image/jpeg"
    assert behind_proxy.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/ai/vision"}]
    for path in ("/", "/static/page.js", "/readyz"):
        assert behind_proxy.get(prefix + path, headers={"x-api-key": ""}).status_code == 200


def test_the_prefix_alone_leads_to_the_page(behind_proxy):
    assert behind_proxy.get("/ai/vision").headers["location"] == "/ai/vision/"


@pytest.mark.parametrize(("origin", "allowed"), [(SITE, SITE), ("https://example.org", None)])
def test_only_listed_origins_may_read_replies_and_refusals(behind_proxy, origin, allowed):
    headers = {"origin": origin, "x-api-key": ""}
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}
    before = behind_proxy.options("/predict", headers=headers | asks)
    refused = behind_proxy.post("/predict", headers=headers)
    assert (before.is_success, refused.status_code) == (bool(allowed), 401)
    for response in (before, refused):
        assert response.headers.get("access-control-allow-origin") == allowed


def test_an_unknown_tag_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("BENTOML_HOME", str(tmp_path))
    with pytest.raises(UserError, match="birds:latest is no folder"):
        locate(Path("birds:latest"))
