"""The explanation as a PNG."""

import io

import numpy as np
import pytest
from PIL import Image, ImageColor

from protolens.runtime.explain.kinds import on_show
from protolens.runtime.render import PHOTO_SIDE, fonts, render
from protolens.runtime.render.canvas import CAUTION, MARK, Canvas
from protolens.schemas.reply import ImageSize, Options, Phrase

# Code points that Unicode has not assigned, so no font has them.
UNDRAWABLE = "bird \u0378\u0530"


def where(png, colour):
    """The rows and columns of the pixels of one colour."""
    return np.nonzero((np.asarray(Image.open(io.BytesIO(png))) == ImageColor.getrgb(colour)).all(2))


def with_one_match(reply, name=None, **changes):
    field = "evidence" if reply.explanation.kind == "concepts" else "steps"
    first = getattr(reply.explanation, field)[0]
    changes |= {"prototype": first.prototype.model_copy(update={"name": name}), "present": True}
    why = reply.explanation.model_copy(update={field: [first.model_copy(update=changes)]})
    return reply.model_copy(update={"explanation": why, "familiar": True, "looked_at": []})


@pytest.fixture
def reply(model, photo):
    return model.predict(photo.read_bytes())


def test_a_box_is_drawn_where_the_reply_puts_it(model, reply):
    """The photo is at half the size of the image as sent, and is shown at a quarter."""
    size = ImageSize(width=4 * PHOTO_SIDE, height=2 * PHOTO_SIDE)
    box = (400, 200, 1200, 800)
    reply = with_one_match(reply, box=box, seen=box).model_copy(update={"image": size})
    png = render(reply, Image.new("RGB", (2 * PHOTO_SIDE, PHOTO_SIDE), "#123456"), model.bundle)
    top, left = (each.min() for each in where(png, "#123456"))
    rows, columns = where(png, MARK)
    on_photo = (columns < left + PHOTO_SIDE) & (rows < top + PHOTO_SIDE / 2)
    corner = columns[on_photo].max() - left, rows[on_photo].max() - top
    assert corner == pytest.approx((300, 200), abs=3)


def test_rows_that_share_a_region_do_not_hide_it(model, reply):
    """Ten terms cover no more of the photo than one does, apart from a longer tag."""
    field = "evidence" if reply.explanation.kind == "concepts" else "steps"
    one = with_one_match(reply, box=(20, 20, 90, 90), seen=(20, 20, 90, 90))
    why = one.explanation.model_copy(update={field: getattr(one.explanation, field) * 10})
    photo, left = Image.new("RGB", (PHOTO_SIDE, PHOTO_SIDE), "#123456"), []
    for each in (one, one.model_copy(update={"explanation": why})):
        left.append(
            (where(render(each, photo, model.bundle), "#123456")[1] < 48 + PHOTO_SIDE).sum()
        )
    assert 0 < left[0] - left[1] < 40 * 30


def test_a_name_is_drawn_if_a_font_has_it_and_else_the_id(model, reply, photo):
    nameless, named, undrawable = (
        render(with_one_match(reply, name), Image.open(photo), model.bundle)
        for name in (None, "red crown", UNDRAWABLE)
    )
    assert undrawable == nameless != named
    assert fonts.LegibleNames(["wren", UNDRAWABLE]).label(UNDRAWABLE) == "class 1"


def test_an_installed_font_is_found_for_a_script_that_the_first_choice_lacks():
    if not any(path.name == "DejaVuSans.ttf" for path in fonts._installed()):
        pytest.skip("needs the DejaVu fonts")
    for name in ("Щегол", "חוחית", "καρδερίνα"):
        assert fonts.legible(name, "id") == name
        font = fonts.font_for(name, 20)
        assert bytes(font.getmask(name[0])) != bytes(font.getmask(UNDRAWABLE[-1]))


def test_it_draws_on_a_host_without_fonts(model, reply, photo, monkeypatch):
    monkeypatch.setattr(fonts, "_by_preference", lambda bold: [None])
    monkeypatch.setattr(fonts, "_faces_for", fonts._faces_for.__wrapped__)
    assert fonts.legible("Щегол", "id") == "id"
    assert render(reply, Image.open(photo), model.bundle).startswith(b"\x89PNG")


def test_an_answer_that_needs_review_is_marked(model, reply, photo):
    for familiar, review in ((True, False), (True, True), (False, True)):
        changed = reply.model_copy(update={"familiar": familiar, "review": review})
        marked = len(where(render(changed, Image.open(photo), model.bundle), CAUTION)[0])
        assert (marked > 10_000) == review


def test_it_has_the_summary_the_contrast_and_each_phrase_s_box(model, photo, monkeypatch):
    other = model.predict(photo.read_bytes()).alternatives[0].label
    reply = model.predict(photo.read_bytes(), Options(contrast=other, wording=True))
    table, matches = on_show(reply, reply.wording)
    reply.sentence = "It has a red beak."
    reply.phrases = [Phrase(text="red beak", box=matches[0].box, prototype=matches[0].prototype)]
    lines, draw = [], Canvas.text

    def noted(canvas, x, y, text, *others, **options):
        lines.append(text)
        return draw(canvas, x, y, text, *others, **options)

    monkeypatch.setattr(Canvas, "text", noted)
    render(reply, Image.open(photo), model.bundle)
    [tag] = (place.label for place in table.places if 0 in place.rows)
    expected = reply.wording.summary, reply.wording.why_not, f'"red beak" rests on the box "{tag}"'
    assert all(text in " ".join(lines) for text in (*expected, table.heading))
    assert {row.title for row in table.rows} <= set(lines)


@pytest.mark.parametrize("size", [(1, 1), (2000, 1), (1, 2000)])
def test_any_shape_and_any_option_can_be_drawn(model, size):
    picture, file = Image.new("RGB", size, "green"), io.BytesIO()
    picture.save(file, "PNG")
    other = model.predict(file.getvalue()).alternatives[0].label
    reply = model.predict(file.getvalue(), Options(alternatives=100, contrast=other))
    reply = reply.model_copy(update={"sentence": "a long sentence " * 9})
    assert Image.open(io.BytesIO(render(reply, picture, model.bundle))).width == 1600
