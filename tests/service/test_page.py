"""The page at `/`, in real Chromium."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from protolens.runtime.bundle import Bundle, content_version
from tests.browser import MARKUP, WIDTHS, assert_usable, fits_a_phone, watched_page
from tests.service.driving import (
    assert_boxes_sit_right,
    choose,
    explain,
    in_pixels,
    matches_in,
    rectangles,
)
from tests.support import serving, wait_until

KEY = "open sésame"


def test_it_shows_the_reply_on_a_desk_and_on_a_phone(page, server, photo, kind):
    reply = explain(page, server, photo.read_bytes(), kind)
    matches = matches_in(reply)
    expect(page.locator("#label")).to_have_text(reply["label"])
    expect(page.locator("#summary")).to_have_text(reply["summary"])
    expect(page.get_by_label("The training patch")).to_have_count(len(matches))
    expect(page.locator("#generated")).to_be_hidden()
    expect(page.locator("#seen")).to_contain_text("saw each box alone")
    if kind == "tesnet":
        values = [f"{each['contribution']:+.2f}" for each in matches]
        bars, [score] = rectangles(page, ".row .fill"), rectangles(page, "#total .fill")
        signs = np.sign([each["contribution"] for each in matches])
        lengths = [right - left for left, _, right, _ in bars]
        assert signs @ lengths == pytest.approx(score[2] - score[0], abs=3)
    else:
        values = ["yes" if each["present"] else "no" for each in matches]
    expect(page.locator(".row .value")).to_have_text(values)
    assert_boxes_sit_right(page, reply)
    assert_usable(page)
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 740})
        assert_boxes_sit_right(page, reply)
        assert min(right - left for left, _, right, _ in rectangles(page, ".row .title")) > 120


def test_pointer_and_keyboard_light_what_a_row_saw(page, server, photo):
    reply = explain(page, server, photo.read_bytes())
    page.locator(".row").nth(2).hover()
    expect(page.locator(".row.lit .badge")).to_have_text("3")
    assert in_pixels(page, ".box.lit", reply)[0] == pytest.approx(
        matches_in(reply)[2]["box"], abs=1
    )
    expect(page.locator("#heat")).to_have_css("opacity", "1")
    x0, y0, x1, y1 = np.divide(matches_in(reply)[2]["seen"], [*reply["image"].values()] * 2)
    veil = """c => c.getContext("2d").getImageData(0, 0, c.width, c.height).data
        .filter((value, index) => value && index % 4 === 3).length / c.width ** 2"""
    assert page.locator("#heat").evaluate(veil) == pytest.approx(
        1 - (x1 - x0) * (y1 - y0), abs=0.01
    )
    page.mouse.move(0, 0)
    expect(page.locator("#heat")).to_have_css("opacity", "0")
    page.locator("#alternatives button").last.focus()
    page.keyboard.press("Tab")
    expect(page.locator(".row.lit .badge")).to_have_text("1")


def test_a_rows_region_can_be_checked_on_its_own(page, server, photo, kind):
    match = matches_in(explain(page, server, photo.read_bytes(), kind))[0]
    page.locator(".row button").first.press("Enter")
    [(left, _, right, _)] = rectangles(page, "#large-yours canvas")
    assert right - left > 300
    if kind == "tesnet":
        assert_usable(page)
    with page.expect_response("**/match?*prototype=*") as answer:
        page.click("#check")
    alone = answer.value.json()
    assert alone["prototype"] == match["prototype"]
    assert alone["similarity"] == pytest.approx(match["similarity"], abs=0.05)
    expect(page.locator("#checked")).to_contain_text(f"of {alone['similarity']:.2f} to patch")
    assert fits_a_phone(page)
    page.click("#close")
    expect(page.locator("#likeness")).to_be_hidden()


def test_a_dragged_box_shows_the_patches_that_it_looks_like(page, server, photo):
    reply = explain(page, server, photo.read_bytes())
    # A hover waits until the photo has stopped moving.
    page.locator("#photo").locator("..").hover()
    [(left, top, right, bottom)] = rectangles(page, "#photo")
    # Backwards, and past the photo's edge.
    page.mouse.move((left + right) / 2, (top + 3 * bottom) / 4)
    page.mouse.down()
    page.mouse.move(left - 10, (3 * top + bottom) / 4, steps=3)
    with page.expect_response("**/match?*") as answer:
        page.mouse.up()
    width, height = reply["image"].values()
    box, file = (0, height // 4, width // 2, 3 * height // 4), io.BytesIO()
    # The page moves when the patches arrive, perhaps between the two rectangles' readings.
    wait_until(lambda: in_pixels(page, "#chosen", reply)[0] == pytest.approx(box, abs=1), 10)
    Image.open(photo).crop(box).save(file, "PNG")
    expected = server.client.post("/match", content=file.getvalue()).json()["matches"]
    expected = {each["prototype"]["id"]: each["similarity"] for each in expected}
    found = {each["prototype"]["id"]: each["similarity"] for each in answer.value.json()["matches"]}
    assert found == pytest.approx({id_: expected[id_] for id_ in found}, abs=0.05)
    expect(page.locator("#alike b")).to_have_text(["Yours", *map("{:.2f}".format, found.values())])
    expect(page.get_by_label("A patch that is like it")).to_have_count(5)
    assert_usable(page)
    explain(page, server, photo.read_bytes(), name="next.jpg")
    expect(page.locator("#likeness")).to_be_hidden()


def test_an_alternative_shows_why_it_lost(page, server, photo, kind):
    other = explain(page, server, photo.read_bytes(), kind)["alternatives"][0]["label"]
    query = {"model": kind, "contrast": other, "wording": True}
    why = server.client.post("/predict", params=query, content=photo.read_bytes()).json()
    button = page.locator("#alternatives button").first
    button.press("Enter")
    expect(page.locator("#contrast h3")).to_have_text(f"Why not {other}?")
    expect(page.locator("#contrast p")).to_have_text(why["wording"]["why_not"])
    if kind == "tesnet":
        expect(page.locator(".row .title").first).to_contain_text(other)
    else:
        parting = why["contrast"]["step"]["prototype"]["id"]
        expect(page.locator(".row.parting")).to_contain_text(f"Patch {parting} ")
        expect(page.locator(".row.parting")).to_contain_text(f"{other} needed a")
        expect(page.locator(".box.turn")).to_be_visible()
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#contrast")).to_be_empty()


@pytest.mark.parametrize("format_", ["JPEG", "HEIF", "TIFF"])
def test_boxes_sit_right_on_a_rotated_photo(page, server, photo, format_):
    upright, exif, file = Image.open(photo).resize((300, 200)), Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(file, format_, exif=exif.tobytes())
    assert_boxes_sit_right(page, explain(page, server, file.getvalue()))
    page.locator("#boxes").evaluate("boxes => boxes.hidden = true")
    shown = page.locator("#photo").screenshot()
    small = [
        each.convert("RGB").resize((30, 20)) for each in (Image.open(io.BytesIO(shown)), upright)
    ]
    assert np.abs(np.subtract(*small, dtype=float)).mean() < 4


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_photo_can_be_dropped_or_pasted(page, photo, event):
    page.evaluate(
        """([type, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(bytes)], "given.jpg"));
            document.dispatchEvent(type === "drop" ? new DragEvent(type, {dataTransfer: data})
                : new ClipboardEvent(type, {clipboardData: data}));
        }""",
        [event, list(photo.read_bytes())],
    )
    expect(page.locator("#result")).to_be_visible()


def test_the_saved_picture_is_that_of_the_screen_and_comes_once(page, server, photo):
    other = explain(page, server, photo.read_bytes())["alternatives"][0]["label"]
    page.locator("#alternatives button").first.click()
    expect(page.locator("#contrast h3")).to_contain_text(other)
    held = []
    page.route("**/render?*", lambda route: held.append(route))
    page.dblclick("#save")
    expect(page.locator("#save")).to_have_text("Saving\u2026")
    page.press("#save", "Enter")
    with page.expect_download() as saved:
        held[0].continue_()
    assert len(held) == 1
    same = server.client.post("/render", params={"contrast": other}, content=photo.read_bytes())
    assert saved.value.path().read_bytes() == same.content


def altered(folder, out, pictures):
    """A copy whose names are markup, and to which every image is unfamiliar."""
    bundle = Bundle.open(shutil.copytree(folder, out))
    old = bundle.sidecar
    changes = {
        "name": out.name,
        "labels": [label + MARKUP for label in old.labels],
        "prototypes": [each.model_copy(update={"name": MARKUP}) for each in old.prototypes],
        "calibration": old.calibration.model_copy(update={"familiar_above": 2.0}),
        "files": {k: v for k, v in old.files.items() if pictures or not k.endswith(".jpg")},
    }
    new = old.model_copy(update=changes)
    replace(
        bundle, sidecar=new.model_copy(update={"version": content_version(new)})
    ).write_sidecar()
    return out


def test_a_server_with_a_key_and_awkward_models(browser, bundle_of, photo, tmp_path):
    bundles = [
        altered(bundle_of("tesnet"), tmp_path / name, pictures)
        for name, pictures in (("mésange bleue", True), ("bare", False))
    ]
    environment = {"PROTOLENS_API_KEY": KEY, "PROTOLENS_ENGINE": "onnxruntime"}
    with (
        serving(tmp_path, *bundles, environment=environment) as server,
        watched_page(browser, server.url) as page,
    ):
        page.refusals = (401,)
        page.goto(server.url)
        choose(page, photo.read_bytes())
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        expect(page.locator("#key")).to_be_focused()
        page.fill("#key", "wrong")
        page.press("#key", "Enter")
        expect(page.get_by_role("alert")).to_contain_text("not accepted")
        # Leaving the field tries the key, and that must not move the button from under the click.
        page.fill("#key", KEY)
        with page.expect_file_chooser():
            page.click("#choose")
        expect(page.locator("#label")).to_contain_text(MARKUP)
        expect(page.locator("#caution")).to_contain_text("unlike the training photos")
        expect(page.locator(".row .title bdi").first).to_have_text(MARKUP)
        expect(page.get_by_label("The training patch")).to_have_count(10)
        page.locator("#alternatives button").first.click()
        expect(page.locator("#contrast h3")).to_contain_text(MARKUP)
        assert fits_a_phone(page)

        page.select_option("#model", "bare")
        expect(page.get_by_label("The training patch")).to_have_count(0)
        expect(page.get_by_label("The part of your photo")).to_have_count(10)
