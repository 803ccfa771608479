"""A reply as one picture. It draws what the reply says, and computes nothing of its own."""

import io
from functools import partial

from PIL import Image

from protolens.runtime.bundle import Bundle
from protolens.runtime.explain.kinds import on_show, word
from protolens.runtime.explain.wording import percent
from protolens.runtime.render.canvas import (
    ACCENT,
    CAUTION,
    CAUTION_INK,
    MUTED,
    TINT,
    Canvas,
    fitted,
)
from protolens.runtime.render.column import Column, Text
from protolens.runtime.render.fonts import LegibleNames, legible
from protolens.runtime.render.places import draw_places, part_of
from protolens.runtime.render.rows import add_table
from protolens.schemas.reply import Reply
from protolens.schemas.wording import Emphasis, Table, Wording

PHOTO_SIDE = 600
_WIDTH, _MARGIN, _PHRASE_SIDE = 1600, 48, 88
_FOLDED = "Only the boxes that matter most are drawn. Each row shows its own part."


def render(reply: Reply, photo: Image.Image, bundle: Bundle) -> bytes:
    """A PNG. `photo` is the upright image at any scale."""
    names = LegibleNames(bundle.sidecar.labels)
    wording = word(reply, names)
    table, matches = on_show(reply, wording)
    header, left = _header(reply, wording, names), Column(_MARGIN, PHOTO_SIDE)
    right = Column(left.right + _MARGIN, _WIDTH - left.right - 2 * _MARGIN)

    _add_photo(left, photo, table, reply)
    if reply.alternatives:
        left.add(20)
        left.write(Text("Alternatives", bold=True))
    for each in reply.alternatives[:5]:
        left.write(Text(f"{names.label(each.label)}: {percent(each.probability)}", colour=MUTED))
    _add_sentence(left, photo, table, reply)
    if reply.contrast and wording.why_not:
        question = Text(f"Why not {names.label(reply.contrast.label)}?", 22, bold=True)
        right.panel(TINT, question, Text(wording.why_not))
    add_table(right, table, matches, photo, reply.image, bundle)

    canvas = Canvas(_WIDTH, header.height + max(left.height, right.height) + _MARGIN)
    for column, top in ((header, 0), (left, header.height), (right, header.height)):
        column.paint(canvas, top)
    file = io.BytesIO()
    canvas.image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _header(reply: Reply, wording: Wording, names: LegibleNames) -> Column:
    def title(canvas: Canvas, top: int) -> None:
        label = names.label(reply.label)
        end = canvas.text(_MARGIN, top + 88, label, 48, bold=True, room=_WIDTH - 330)
        canvas.text(end + 24, top + 88, percent(reply.probability), 48, ACCENT)

    header = Column(_MARGIN, _WIDTH - 2 * _MARGIN)
    header.add(110, title)
    summary = names.within(wording.summary, (each.prototype for each in reply.explanation.matches))
    model = f"Model {legible(reply.model.name, reply.model.kind)}, version {reply.model.version}"
    header.write(Text(summary, 24), Text(model, 18, MUTED))
    header.add(16)
    if wording.caution:
        header.panel(CAUTION, Text(wording.caution, 22, CAUTION_INK, bold=True))
    header.add(12)
    return header


def _add_photo(column: Column, photo: Image.Image, table: Table, reply: Reply) -> None:
    shown = photo.resize(fitted(photo.size, PHOTO_SIDE, PHOTO_SIDE), Image.Resampling.BICUBIC)

    def draw(canvas: Canvas, top: int) -> None:
        draw_places(canvas, shown, (column.left, top), table.places, reply.image)

    def swatch(emphasis: Emphasis, canvas: Canvas, top: int) -> None:
        canvas.frame((column.left + 3, top + 3, column.left + 31, top + 21), emphasis)

    column.add(shown.height + 20, draw)
    drawn = {place.emphasis for place in table.places if not place.folded}
    for emphasis in (each for each in table.legend if each in drawn):
        meaning = Text(f"This part {table.legend[emphasis]}.", 18)
        column.beside(34, 24, partial(swatch, emphasis), meaning)
    if any(place.folded for place in table.places):
        column.write(Text(_FOLDED, 18, MUTED))
    column.write(Text(table.seen, 18, MUTED))


def _add_sentence(column: Column, photo: Image.Image, table: Table, reply: Reply) -> None:
    if not (sentence := legible(reply.sentence or "", "")):
        return

    def tile(part: Image.Image, canvas: Canvas, top: int) -> None:
        canvas.tile(part, column.left, top, _PHRASE_SIDE)

    column.add(20)
    column.write(Text("Generated sentence, which may be wrong", bold=True), Text(sentence))
    column.add(8)
    tags = {place.box: place.label for place in table.places if not place.folded}
    for phrase in reply.phrases or ():
        where = f'the box "{tags[phrase.box]}"' if phrase.box in tags else "this part"
        texts = Text(f'"{legible(phrase.text, "...")}"'), Text(f"rests on {where}", 18, MUTED)
        part = part_of(photo, phrase.box, reply.image)
        column.beside(_PHRASE_SIDE, _PHRASE_SIDE, partial(tile, part), *texts)
