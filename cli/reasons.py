"""A reply on a terminal."""

import shutil
import textwrap
from itertools import groupby
from pathlib import Path

from protolens.cli.output import printable
from protolens.runtime.explain.kinds import word
from protolens.runtime.explain.wording import counted, percent
from protolens.schemas.reply import Reply
from protolens.schemas.wording import Row, Table

_WIDEST = 100


def print_reply(file: Path, reply: Reply, in_full: bool) -> None:
    unfamiliar = "" if reply.familiar else ", unfamiliar image"
    review = ", needs review" if reply.review else ""
    print(printable(f"{file}: {reply.label} ({percent(reply.probability)}{unfamiliar}{review})"))
    if not in_full:
        if reply.sentence:
            print(printable(f"Generated, and may be wrong: {reply.sentence}"))
        return
    wording = word(reply)
    _say(wording.summary)
    _print_table(wording.explanation)
    if reply.contrast and wording.why_not:
        print()
        _say(f"Why not {reply.contrast.label}? {wording.why_not}")
    if wording.contrast:
        _print_table(wording.contrast)
    print()
    _say(wording.explanation.seen)
    if reply.sentence:
        print()
        _say(f"Generated, and may be wrong: {reply.sentence}")
    for phrase in reply.phrases or ():
        _say(f'"{phrase.text}" rests on the box {list(phrase.box)}.', "  ")


def _print_table(table: Table) -> None:
    print()
    _say(table.heading)
    values = max(len(row.value) for row in table.rows + table.totals)
    numbers = max(len(row.number) for row in table.rows)

    def print_row(row: Row) -> None:
        lead = f"  {row.number:>{numbers}}  {row.value:>{values}}  "
        _say(": ".join(filter(None, (row.title, row.detail))), lead)
        if extras := "; ".join(filter(None, (row.turn, row.note, row.remark))):
            _say(extras, " " * len(lead))

    for section, group in groupby(table.rows, lambda row: row.section):
        rows = list(group)
        if section:
            _say(f"{section}, after {counted(len(rows), 'question')}:")
        for row in (each for each in rows if not each.folded):
            print_row(row)
    for row in table.totals:
        print_row(row)
    if any(row.folded for row in table.rows):
        _say("These are the deciding questions. Add --json for each tree's whole path.")
    _say("The boxes, in pixels from the left and the top, and their rows:")
    for place in table.places:
        _say(place.label, f"  {list(place.box)}  ")


def _say(text: str, lead: str = "") -> None:
    width, indent = min(shutil.get_terminal_size().columns, _WIDEST), " " * len(lead)
    print(textwrap.fill(printable(text), width, initial_indent=lead, subsequent_indent=indent))
