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
    clear_spots,
    fitted,
)
from protolens.runtime.render.fonts import LegibleNames, legible
from protolens.schemas.reply import Match, Reply
from protolens.schemas.wording import Row, Wording

PHOTO_SIDE = 640
_WIDTH, _MARGIN, _HEADER = 1600, 48, 170
_ROWS_LEFT, _RIGHT = 2 * _MARGIN + PHOTO_SIDE, _WIDTH - _MARGIN
_TILE, _ROW, _SUM_ROW, _LINE, _BADGE = 76, 88, 52, 32, 34
_BAR_LEFT, _TEXT_LEFT = _RIGHT - 160, _ROWS_LEFT + 2 * _TILE + 76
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
    right_height = 68 + _ROW * len(rows) + _SUM_ROW * len(table.totals)
    canvas = Canvas(_WIDTH, top + max(left_height, right_height) + _MARGIN)

    _draw_header(canvas, reply, names)
    _draw_photo(canvas, shown, top, rows, reply)
    for line, (parts, colour) in enumerate(notes, 1):
        baseline = top + shown.height + 16 + _LINE * line
        canvas.text(_MARGIN, baseline, parts, 20, colour, room=PHOTO_SIDE)
    canvas.text(_ROWS_LEFT, top + 20, table.heading, 22, bold=True, room=_RIGHT - _ROWS_LEFT)
    canvas.text(_ROWS_LEFT, top + 50, _LEGEND, 18, MUTED)
    y = top + 68
    for number, (row, match) in enumerate(rows, 1):
        _draw_row(canvas, row, y)
        canvas.badge(_ROWS_LEFT + 17, y + _ROW / 2, number, row.emphasis)
        _draw_pair(canvas, match, y + (_ROW - _TILE) // 2, photo, reply, bundle)
        y += _ROW
    for index, row in enumerate(table.totals):
        _draw_total(canvas, row, y + index * _SUM_ROW)

    file = io.BytesIO()
    canvas.image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _notes(reply: Reply, wording: Wording, names: Names) -> list[tuple[list[str], str]]:
    """The lines under the photo, each with its colour."""
    notes = [
        ([names.label(each.label), f"   {_percent(each.probability)}"], MUTED)
        for each in reply.alternatives[:5]
    ]
    if notes:
        notes.insert(0, (["Alternatives"], INK))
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


def _scaled_box(match: Match, reply: Reply, picture: Image.Image) -> tuple[float, ...]:
    scales = (picture.width / reply.image.width, picture.height / reply.image.height) * 2
    return tuple(value * scale for value, scale in zip(match.box, scales, strict=True))


def _draw_photo(
    canvas: Canvas, shown: Image.Image, top: int, rows: list[tuple[Row, Match]], reply: Reply
) -> None:
    canvas.image.paste(shown, (_MARGIN, top))
    boxes = []
    for row, match in rows:
        x0, y0, x1, y1 = _scaled_box(match, reply, shown)
        boxes.append(((_MARGIN + x0, top + y0, _MARGIN + x1, top + y1), row.emphasis))
    for box, emphasis in sorted(boxes, key=lambda each: each[1] == "strong"):
        canvas.frame(box, emphasis)
    spots = clear_spots([box[:2] for box, _ in boxes], _BADGE, _MARGIN + shown.width)
    for number, (spot, (_, emphasis)) in enumerate(zip(spots, boxes, strict=True), 1):
        canvas.badge(*spot, number, emphasis)


def _draw_pair(
    canvas: Canvas, match: Match, y: int, photo: Image.Image, reply: Reply, bundle: Bundle
) -> None:
    x0, y0, x1, y1 = _scaled_box(match, reply, photo)
    here = photo.crop((int(x0), int(y0), max(round(x1), int(x0) + 1), max(round(y1), int(y0) + 1)))
    canvas.tile(here, _ROWS_LEFT + 48, y, _TILE)
    x = _ROWS_LEFT + 56 + _TILE
    if patch := bundle.picture(match.prototype.id):
        canvas.tile(open_upright(patch, _TILE), x, y, _TILE)
    else:
        canvas.rounded((x, y, x + _TILE, y + _TILE), 8, TRACK)
        canvas.text(x + _TILE / 2, y + 45, f"#{match.prototype.id}", 18, MUTED, align="middle")


def _draw_row(canvas: Canvas, row: Row, y: int) -> None:
    canvas.draw.line((_ROWS_LEFT, y, _RIGHT, y), RULE)
    canvas.text(_RIGHT, y + 38, row.value, 22, _colour(row), bold=True, align="right")
    canvas.text(_BAR_LEFT, y + 38, row.note, 18, AGAINST, bold=True)
    room = _BAR_LEFT - 12 - _TEXT_LEFT
    canvas.text(_TEXT_LEFT, y + 38, row.title, 22, room=room)
    canvas.text(_TEXT_LEFT, y + 68, row.detail, 18, MUTED, room=room)
    _draw_bar(canvas, row, y + 55)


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
