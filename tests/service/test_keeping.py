"""`serve --keep` and `POST /feedback`."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from protolens.data.listing import list_photos
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.schemas.feedback import Feedback, KeptReply
from protolens.service.keeping.folder import KeptFolder
from protolens.service.keeping.keeper import Keeper
from tests.browser import chromium, fits_a_phone, watched_page
from tests.support import serving


def noise(seed):
    """About 30 kB, and unfamiliar to any model."""
    pixels = np.random.default_rng(seed).integers(256, size=(100, 100, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def labelled(folder):
    return {(folder / each.path).read_bytes(): each.label for each in list_photos(folder).photos}


def held(folder):
    return {each.read_bytes() for each in folder.glob("images/*.*")}


@pytest.fixture(scope="module")
def reply(bundle_of):
    return Model(bundle_of("tesnet"), "onnxruntime").predict(noise(0))


@pytest.fixture
def add(reply):
    def add(folder, seed, request_id=None):
        fields = {"request_id": request_id or str(seed), "index": None, "time": datetime.now(UTC)}
        return folder.add(noise(seed), KeptReply(**fields, reply=reply))

    return add


def label(folder, seed, text, **more):
    return folder.label(Feedback(request_id=str(seed), label=text, **more), ["good", "=dent"])


def test_only_what_people_labelled_counts_as_data(add, tmp_path):
    folder = KeptFolder(tmp_path, 10**7)
    assert all(add(folder, seed) for seed in range(4))
    with pytest.raises(UserError, match="has no labelled photos"):
        list_photos(tmp_path)
    for seed, text in ((0, "good"), (1, "good"), (1, "=dent")):
        label(folder, seed, text)
    label(folder, 2, " rüst ", new_class=True)
    assert labelled(tmp_path) == {noise(0): "good", noise(1): "=dent", noise(2): "rüst"}
    assert label(folder, 9, "good") is None
    for text, new, cause in (("god", False, "new_class"), ("Good", True, "letter case")):
        with pytest.raises(UserError, match=cause):
            label(folder, 3, text, new_class=new)
    add(folder, 5, request_id="3")
    with pytest.raises(UserError, match="Several photos"):
        label(folder, 3, "good")


def test_the_oldest_unlabelled_photos_make_room_and_edits_are_respected(add, tmp_path):
    folder = KeptFolder(tmp_path, 150_000)  # three photos
    assert all(add(folder, seed) for seed in range(3))
    path = label(folder, 0, "good").file
    (tmp_path / "labels.csv").write_text(f"path;label;who\n{path};=dent;Ann\n")
    assert add(folder, 3)
    assert held(tmp_path) == set(map(noise, (0, 2, 3)))
    assert all(label(folder, seed, "good") for seed in (2, 3))
    assert not add(folder, 4)
    assert labelled(tmp_path) == {noise(0): "=dent", noise(2): "good", noise(3): "good"}
    assert "Ann" in (tmp_path / "labels.csv").read_text()


def test_workers_that_share_a_folder_keep_to_its_cap(add, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda seed: add(KeptFolder(tmp_path, 300_000), seed), range(24)))
    assert 150_000 < sum(each.stat().st_size for each in tmp_path.rglob("*.*")) <= 300_000
    assert len(held(tmp_path)) == len(list(tmp_path.glob("replies/*")))


def test_a_folder_of_other_files_is_refused_and_one_that_is_moved_starts_afresh(add, tmp_path):
    folder = KeptFolder(tmp_path / "kept", 10**7)
    add(folder, 0)
    shutil.move(tmp_path / "kept", tmp_path / "earlier")
    add(folder, 1)
    assert (held(tmp_path / "earlier"), held(tmp_path / "kept")) == ({noise(0)}, {noise(1)})
    with pytest.raises(UserError, match="folder of its own"):
        KeptFolder(tmp_path, 10**7)


def test_a_disk_that_fails_is_logged_once(reply, tmp_path, caplog):
    keeper = Keeper(KeptFolder(tmp_path / "kept", 10**7))
    shutil.rmtree(tmp_path / "kept")
    (tmp_path / "kept").touch()
    for seed in range(3):
        keeper.keep(noise(seed), reply, "id", None)
    keeper.close()
    assert caplog.text.count("not being kept") == 1


def test_a_server_keeps_nothing_unless_asked(server, photo):
    response = server.client.post("/feedback", json={"request_id": "1", "label": "Ardel"})
    assert (response.status_code, "--keep" in response.text) == (404, True)
    assert server.client.post("/predict?keep=true", content=photo.read_bytes()).status_code == 404


@pytest.fixture(scope="module")
def keeping(bundle_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keeping")
    flags = ("--keep", "kept", "--workers", 2, "--threads", 1, "--engine", "onnxruntime")
    with serving(folder, bundle_of("tesnet"), *flags) as server:
        yield server, folder / "kept"


@pytest.fixture(scope="module")
def sure(keeping, drawn):
    """Photos that need no review."""
    photos = [each.read_bytes() for each in sorted(drawn.glob("images/train/*/00[0-5].jpg"))]
    post = keeping[0].client.post
    return [each for each in photos if not post("/predict", content=each).json()["review"]]


def feedback(server, response, text, **more):
    """On a new connection, so that any worker may answer."""
    body = {"request_id": response.headers["x-request-id"], "label": text, **more}
    return httpx.post(f"{server.url}/feedback", json=body, trust_env=False, timeout=30)


def test_a_photo_that_needs_review_is_kept_and_takes_its_label(keeping, sure):
    server, kept = keeping
    response = server.client.post("/predict", content=noise(1))
    file = kept / feedback(server, response, "Bosk").json()["file"]
    stored = json.loads((kept / "replies" / f"{file.stem}.json").read_text())
    assert (file.read_bytes(), stored["reply"]) == (noise(1), response.json())

    parts = [("image", each) for each in (sure[0], noise(2), noise(3))]
    batch = server.client.post("/predict/batch", files=parts)
    assert "index" in feedback(server, batch, "Ardel").json()["error"]["message"]
    assert feedback(server, batch, "Ardel", index=2).is_success
    assert feedback(server, batch, "Ardel", index=0).status_code == 404
    assert server.client.post("/feedback", content=b"{").status_code == 400
    assert labelled(kept).items() >= {(noise(1), "Bosk"), (noise(3), "Ardel")}
    assert (noise(2) in held(kept) - labelled(kept).keys(), sure[0] in held(kept)) == (True, False)


def test_the_page_asks_for_review_and_takes_a_correction(keeping, sure):
    server, kept = keeping
    with chromium() as browser, watched_page(browser, server.url) as page:
        page.goto(server.url)
        for name, data in (("unsure.png", noise(4)), ("sure.jpg", sure[1])):
            page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": data})
            expect(page.locator("#status")).to_contain_text(name)
            warning = page.get_by_text("needs review").locator("visible=true")
            expect(warning).to_have_count(int(name == "unsure.png"))
            page.select_option("#truth", "Bosk")
            page.click("#record")
            expect(page.locator("#recorded")).to_have_text("Saved as Bosk.")
            assert labelled(kept)[data] == "Bosk"
        assert fits_a_phone(page)
