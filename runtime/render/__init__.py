"""A reply as one picture. It draws what the reply says, and computes nothing of its own."""

import io
import textwrap

from PIL import Image

from protolens.runtime.bundle import Bundle
from protolens.runtime.explain.kinds import word
from protolens.runtime.explain.wording import Names
from protolens.runtime.images import open_upright
from protolens.runtime.render.canvas import (
    ACCENT,
    AGAINST,
    CAUTION,
    CAUTION_INK,
    INK,
    MUTED,
    RULE,
    TRACK,
    Canvas,
    fitted,
)
from protolens.runtime.render.fonts import LegibleNames, legible
from protolens.runtime.render.places import draw_places, scaled_box
from protolens.schemas.reply import Match, Reply
from protolens.schemas.wording import Row, Wording

PHOTO_SIDE = 600
_WIDTH, _MARGIN, _HEADER = 1600, 48, 170
_ROWS_LEFT, _RIGHT = 2 * _MARGIN + PHOTO_SIDE, _WIDTH - _MARGIN
# The reasons that count are large enough to judge their likeness. The others take less room.
_TILES = {"strong": 152, "minor": 96, "absent": 96}
_GAP, _SUM_ROW, _LINE = 12, 52, 30
_BAR_LEFT, _TEXT_LEFT = _RIGHT - 128, _ROWS_LEFT + 2 * _TILES["strong"] + 76
_LEGEND = "Left: the closest part of the photo. Right: the training patch."
_CHARACTERS_A_LINE = 54


def render(reply: Reply, photo: Image.Image, bundle: Bundle) -> bytes:
    """A PNG. `photo` is the upright image at any scale."""
    names = LegibleNames(bundle.sidecar.labels)
    wording = word(reply, names)
    table = wording.explanation
    rows = list(zip(table.rows, reply.explanation.matches, strict=True))
    shown = photo.resize(fitted(photo.size, PHOTO_SIDE, PHOTO_SIDE), Image.Resampling.BICUBIC)
    notes, top = _notes(reply, wording, names), _HEADER + (0 if reply.familiar else 72)
    left_height = shown.height + 16 + _LINE * len(notes)
    right_height = 68 + sum(map(_height, table.rows)) + _SUM_ROW * len(table.totals)
    canvas = Canvas(_WIDTH, top + max(left_height, right_height) + _MARGIN)

    _draw_header(canvas, reply, names)
    draw_places(canvas, shown, (_MARGIN, top), table.places, reply.image)
    for line, (parts, colour) in enumerate(notes, 1):
        baseline = top + shown.height + 16 + _LINE * line
        canvas.text(_MARGIN, baseline, parts, 20, colour, room=PHOTO_SIDE)
    canvas.text(_ROWS_LEFT, top + 20, table.heading, 22, bold=True, room=_RIGHT - _ROWS_LEFT)
    canvas.text(_ROWS_LEFT, top + 50, _LEGEND, 18, MUTED)
    y = top + 68
    for number, (row, match) in enumerate(rows, 1):
        _draw_row(canvas, row, y)
        canvas.badge(_ROWS_LEFT + 17, y + _height(row) / 2, number, row.emphasis)
        _draw_pair(canvas, match, y + _GAP // 2, _TILES[row.emphasis], photo, reply, bundle)
        y += _height(row)
    for index, row in enumerate(table.totals):
        _draw_total(canvas, row, y + index * _SUM_ROW)

    file = io.BytesIO()
    canvas.image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _notes(reply: Reply, wording: Wording, names: Names) -> list[tuple[list[str], str]]:
    """The lines under the photo, each with its colour."""
    notes = [([line], INK) for line in textwrap.wrap(wording.explanation.seen, _CHARACTERS_A_LINE)]
    if reply.alternatives:
        notes += [([" "], INK), (["Alternatives"], INK)]
    notes += [
        ([names.label(each.label), f"   {_percent(each.probability)}"], MUTED)
        for each in reply.alternatives[:5]
    ]
    if reply.contrast and wording.why_not:
        notes += [([" "], INK), (["Why not ", names.label(reply.contrast.label), "?"], INK)]
        notes += [([line], MUTED) for line in textwrap.wrap(wording.why_not, _CHARACTERS_A_LINE)]
    if sentence := legible(reply.sentence or "", ""):
        notes += [([" "], INK), (["Generated sentence, which may be wrong"], INK)]
        notes += [([line], MUTED) for line in textwrap.wrap(sentence, _CHARACTERS_A_LINE)]
    return notes


def _percent(share: float) -> str:
    """Rounding must not claim certainty."""
    return "> 99%" if share > 0.99 else "< 1%" if share < 0.01 else f"{share:.0%}"


def _draw_header(canvas: Canvas, reply: Reply, names: Names) -> None:
    end = canvas.text(_MARGIN, 88, names.label(reply.label), 48, bold=True, room=_RIGHT - 280)
    canvas.text(end + 24, 88, _percent(reply.probability), 48, ACCENT)
    model = legible(reply.model.name, reply.model.kind)
    canvas.text(_MARGIN, 130, ["Model ", model, f", version {reply.model.version}"], 20, MUTED)
    if not reply.familiar:
        canvas.rounded((_MARGIN, _HEADER - 8, _RIGHT, _HEADER + 48), 10, CAUTION)
        warning = "Unfamiliar image: it is unlike the training photos. Do not rely on this label."
        canvas.text(_MARGIN + 20, _HEADER + 28, warning, 22, CAUTION_INK, bold=True)


def _height(row: Row) -> int:
    return _TILES[row.emphasis] + _GAP


def _draw_pair(
    canvas: Canvas,
    match: Match,
    y: int,
    side: int,
    photo: Image.Image,
    reply: Reply,
    bundle: Bundle,
) -> None:
    x0, y0, x1, y1 = scaled_box(match.box, reply.image, photo)
    here = photo.crop((int(x0), int(y0), max(round(x1), int(x0) + 1), max(round(y1), int(y0) + 1)))
    x = _ROWS_LEFT + 56 + _TILES["strong"]
    canvas.tile(here, x - 8 - side, y, side)
    if patch := bundle.picture(match.prototype.id):
        canvas.tile(open_upright(patch, side), x, y, side)
    else:
        canvas.rounded((x, y, x + side, y + side), 8, TRACK)
        number = f"#{match.prototype.id}"
        canvas.text(x + side / 2, y + side / 2 + 7, number, 18, MUTED, align="middle")


def _draw_row(canvas: Canvas, row: Row, top: int) -> None:
    canvas.draw.line((_ROWS_LEFT, top, _RIGHT, top), RULE)
    y, room = top + _height(row) // 2, _RIGHT - _TEXT_LEFT
    canvas.text(_TEXT_LEFT, y - 20, row.title, 22, room=room - 84)
    canvas.text(_RIGHT, y - 20, row.value, 22, _colour(row), bold=True, align="right")
    canvas.text(_TEXT_LEFT, y + 8, row.detail, 17, MUTED, room=room - 92 * bool(row.note))
    canvas.text(_RIGHT, y + 8, row.note, 17, AGAINST, bold=True, align="right")
    canvas.text(_TEXT_LEFT, y + 34, row.remark, 17, MUTED, room=_BAR_LEFT - 8 - _TEXT_LEFT)
    _draw_bar(canvas, row, y + 21)


def _draw_total(canvas: Canvas, row: Row, y: int) -> None:
    canvas.draw.line((_ROWS_LEFT, y, _RIGHT, y), RULE)
    left, right = _ROWS_LEFT + 48, _BAR_LEFT - 120 if row.value else _RIGHT
    canvas.text(left, y + 34, row.title, 22, bold=row.emphasis == "strong", room=right - left)
    canvas.text(_BAR_LEFT - 16, y + 34, row.value, 22, _colour(row), bold=True, align="right")
    _draw_bar(canvas, row, y + 19)


def _colour(row: Row) -> str:
    if row.bar and row.bar.end < row.bar.start:
        return AGAINST
    return MUTED if row.emphasis == "absent" or not row.bar else ACCENT


def _draw_bar(canvas: Canvas, row: Row, top: int) -> None:
    if (bar := row.bar) is None:
        return
    length = _RIGHT - _BAR_LEFT
    start, end = (_BAR_LEFT + length * share for share in sorted((bar.start, bar.end)))
    canvas.rounded((_BAR_LEFT, top, _RIGHT, top + 14), 3, TRACK)
    canvas.rounded((start, top, end, top + 14), 3, _colour(row))
    if bar.tick is not None:
        x = _BAR_LEFT + length * bar.tick
        canvas.draw.line((x, top - 5, x, top + 18), INK, 3)
