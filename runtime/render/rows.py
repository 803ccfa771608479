"""A table of reasons: each part of the photo beside its training patch, and what they come to."""

from collections.abc import Sequence
from itertools import groupby

from PIL import Image

from protolens.runtime.bundle import Bundle
from protolens.runtime.explain.wording import counted
from protolens.runtime.images import open_upright
from protolens.runtime.render.canvas import ACCENT, AGAINST, INK, MUTED, RULE, TRACK, Canvas
from protolens.runtime.render.column import Column, Text
from protolens.runtime.render.places import part_of
from protolens.schemas.reply import ImageSize, Match
from protolens.schemas.wording import Row, Table

# The reasons that count are large enough to judge their likeness. The others take less room.
_LARGE, _SMALL = 152, 96
_GAP, _BAR = 12, 128
_LEGEND = "Left: the closest part of the photo. Right: the training patch."


def add_table(
    column: Column,
    table: Table,
    matches: Sequence[Match],
    photo: Image.Image,
    size: ImageSize,
    bundle: Bundle,
) -> None:
    column.write(Text(table.heading, 22, bold=True), Text(_LEGEND, 18, MUTED))
    column.add(8)
    pairs = zip(table.rows, matches, strict=True)
    for section, group in groupby(pairs, lambda pair: pair[0].section):
        rows = list(group)
        if section:
            column.add(14)
            column.write(Text(f"{section}, after {counted(len(rows), 'question')}", bold=True))
            column.add(4)
        for row, match in (pair for pair in rows if not pair[0].folded):
            here, patch = part_of(photo, match.box, size), bundle.picture(match.prototype.id)
            _add_row(
                column, row, here, open_upright(patch, _LARGE) if patch else match.prototype.id
            )
    for row in table.totals:
        _add_total(column, row)


def _add_row(column: Column, row: Row, here: Image.Image, there: Image.Image | int) -> None:
    """`there` is the patch or, without its picture, its id."""
    side, middle = _LARGE if row.emphasis == "strong" else _SMALL, column.left + 64 + _LARGE
    left = middle + _LARGE + 16
    title, words = Column(left, column.right - left - 96), Column(left, column.right - left)
    title.write(Text(row.title, 22))
    words.add(title.height, title.paint)
    words.write(Text(row.detail, 17, MUTED), Text(row.remark, 17, MUTED))
    words.write(Text(row.turn, 17, AGAINST, bold=True))
    words.add(24)
    height = max(side, words.height) + _GAP

    def draw(canvas: Canvas, top: int) -> None:
        canvas.draw.line((column.left, top, column.right, top), RULE)
        emphasis = "turn" if row.turn else row.emphasis
        canvas.badge(column.left + 24, top + height / 2, row.number, emphasis)
        y = top + (height - side) // 2
        canvas.tile(here, middle - 8 - side, y, side)
        if isinstance(there, int):
            canvas.rounded((middle, y, middle + side, y + side), 8, TRACK)
            canvas.text(middle + side / 2, y + side / 2 + 7, f"#{there}", 18, MUTED, align="middle")
        else:
            canvas.tile(there, middle, y, side)
        y = top + (height - words.height) // 2
        words.paint(canvas, y)
        canvas.text(column.right, y + 22, row.value, 22, _colour(row), bold=True, align="right")
        canvas.text(left, y + words.height - 6, row.note, 17, AGAINST, bold=True)
        _draw_bar(canvas, row, column.right, y + words.height - 19)

    column.add(height, draw)


def _add_total(column: Column, row: Row) -> None:
    words = Column(column.left + 56, column.width - 56 - (_BAR + 120) * bool(row.value))
    words.write(Text(row.title, 22, bold=row.emphasis == "strong"))

    def draw(canvas: Canvas, top: int) -> None:
        canvas.draw.line((column.left, top, column.right, top), RULE)
        words.paint(canvas, top + 12)
        end = column.right - _BAR - 16
        canvas.text(end, top + 34, row.value, 22, _colour(row), bold=True, align="right")
        _draw_bar(canvas, row, column.right, top + 19)

    column.add(words.height + 21, draw)


def _colour(row: Row) -> str:
    if row.bar and row.bar.end < row.bar.start:
        return AGAINST
    return MUTED if row.emphasis == "absent" or not row.bar else ACCENT


def _draw_bar(canvas: Canvas, row: Row, right: int, top: int) -> None:
    if (bar := row.bar) is None:
        return
    left = right - _BAR
    start, end = (left + _BAR * share for share in sorted((bar.start, bar.end)))
    canvas.rounded((left, top, right, top + 14), 3, TRACK)
    canvas.rounded((start, top, end, top + 14), 3, _colour(row))
    if bar.tick is not None:
        x = left + _BAR * bar.tick
        canvas.draw.line((x, top - 5, x, top + 18), INK, 3)
