"""What the report shows of a prototype and of a mistake, pictures still uncut."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from protolens.audit.report.gallery import PHOTO_SIDE, WHOLE, Cut, Region, region_of
from protolens.audit.report.held_out import Mistake
from protolens.audit.report.nearest import Neighbour
from protolens.runtime.boxes import cell_box, seen_box
from protolens.runtime.explain.kinds import on_show, word
from protolens.runtime.explain.places import places_of
from protolens.runtime.render.places import tag_boxes
from protolens.schemas.reasoning import Prototype
from protolens.schemas.reply import Match
from protolens.schemas.run import Entry, RunRecord
from protolens.schemas.wording import Emphasis, Place, Row, Table, Wording

_TERMS_OF_A_MISTAKE = 3
_SOURCE_SIDE = 256
# The height of a tag and the width of a character, as shares of their photo's longer side.
_TAG, _CHARACTER = 0.07, 0.024


@dataclass(frozen=True)
class Card:
    prototype: Prototype
    region: Region
    neighbours: list[Neighbour]

    @property
    def photo(self) -> Cut:
        return Cut(self.prototype.source, WHOLE, _SOURCE_SIDE)

    @property
    def patch(self) -> Cut:
        return Cut(self.prototype.source, self.region)


class Reason(NamedTuple):
    row: Row
    match: Match
    here: Cut
    there: Cut


@dataclass(frozen=True)
class Case:
    """A mistake: the reasons for the wrong label and, for TesNet, those for the true one."""

    mistake: Mistake
    wording: Wording
    reasons: list[Reason]
    for_truth: list[Reason]

    @property
    def photo(self) -> Cut:
        return large_photo(self.mistake.entry)

    def places(self) -> list[tuple[Place, Region, Region]]:
        """Each place with its box and its tag."""
        both, size = self.reasons + self.for_truth, self.mistake.reply.image
        places = places_of([each.row for each in both], [each.match for each in both], size)
        places.sort(key=lambda place: place.folded)
        width, height = size.width, size.height
        side, boxes = max(width, height), [place.box for place in places]
        tags = tag_boxes(
            places, boxes, width, _TAG * side, lambda text: (len(text) + 2) * _CHARACTER * side
        )
        return [
            (place, region_of(place.box, width, height), region_of(tag, width, height))
            for place, tag in zip(places, tags, strict=True)
        ]

    def legend(self) -> dict[Emphasis, str]:
        meanings = dict(self.wording.explanation.legend)
        if self.for_truth:
            meanings["minor"] = "is only in the rows of the true class"
        drawn = {place.emphasis for place, _, _ in self.places() if place.rows}
        return {emphasis: text for emphasis, text in meanings.items() if emphasis in drawn}


def large_photo(entry: Entry) -> Cut:
    return Cut(entry.hash, WHOLE, PHOTO_SIDE)


def cut_of(part: Neighbour, record: RunRecord) -> Cut:
    return Cut(part.entry.hash, _region(part, record))


def _region(patch: Prototype | Neighbour, record: RunRecord) -> Region:
    if record.regions and patch.corners:
        side = record.regions.canvas
        return region_of(seen_box(patch.corners, side, side, side), side, side)
    side = record.grid.side
    return region_of(cell_box(patch.cell, record.grid, side, side), side, side)


def make_cards(record: RunRecord, nearest: dict[int, list[Neighbour]]) -> dict[int, Card]:
    return {e.id: Card(e, _region(e, record), nearest[e.id]) for e in record.prototypes}


def make_case(mistake: Mistake, cards: dict[int, Card]) -> Case:
    reply, size = mistake.reply, mistake.reply.image
    wording = word(reply, most=_TERMS_OF_A_MISTAKE)

    def reason(row: Row, match: Match) -> Reason:
        here = Cut(mistake.entry.hash, region_of(match.box, size.width, size.height))
        return Reason(row, match, here, cards[match.prototype.id].patch)

    def reasons(table: Table, matches: Sequence[Match]) -> list[Reason]:
        return [reason(row, matches[index]) for index, row in enumerate(table.rows)]

    own = reasons(wording.explanation, reply.explanation.matches)
    other = reasons(*on_show(reply, wording)) if wording.contrast else []
    # The two tables share one photo.
    for number, each in zip(count(len(own) + 1), other):
        each.row.number, each.row.emphasis = str(number), "minor"
    return Case(mistake, wording, own, other)
