"""What the report shows of a prototype, a class, a branch and a mistake, pictures still uncut."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from protolens.audit.report.gallery import PHOTO_SIDE, WHOLE, Cut, Region, region_of
from protolens.audit.report.held_out import Mistake
from protolens.audit.report.nearest import Neighbour
from protolens.runtime.boxes import cell_box, seen_box
from protolens.runtime.explain.kinds import word
from protolens.runtime.explain.places import places_of
from protolens.runtime.render.places import tag_boxes
from protolens.schemas.reasoning import Prototype
from protolens.schemas.reply import ConceptsContrast, Match
from protolens.schemas.run import Entry, RunRecord
from protolens.schemas.wording import Place, Row, Wording

_TERMS_OF_A_MISTAKE = 3
_SOURCE_SIDE, _THUMBNAIL_SIDE = 256, 96
# The height of a tag and the width of a character, as shares of their photo's longer side.
_TAG, _CHARACTER = 0.06, 0.02


@dataclass(frozen=True)
class Card:
    prototype: Prototype
    region: Region
    neighbours: list[tuple[Neighbour, Cut]]

    @property
    def photo(self) -> Cut:
        return Cut(self.prototype.source, WHOLE, _SOURCE_SIDE)

    @property
    def patch(self) -> Cut:
        return Cut(self.prototype.source, self.region)

    @property
    def thumbnail(self) -> Cut:
        return self.patch._replace(side=_THUMBNAIL_SIDE)

    def cuts(self) -> list[Cut]:
        return [self.photo, self.patch, *(cut for _, cut in self.neighbours)]


class Reason(NamedTuple):
    number: int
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
        """Each place with its box and its tag. Those that are only the true class's are faint."""
        rows = [each.row for each in self.reasons]
        rows += [each.row.model_copy(update={"emphasis": "absent"}) for each in self.for_truth]
        size = self.mistake.reply.image
        places = places_of(rows, [each.match for each in self.reasons + self.for_truth], size)
        width, height = size.width, size.height
        side, boxes = max(width, height), [place.box for place in places]
        tags = tag_boxes(
            places, boxes, width, _TAG * side, lambda text: (len(text) + 2) * _CHARACTER * side
        )
        return [
            (place, region_of(place.box, width, height), region_of(tag, width, height))
            for place, tag in zip(places, tags, strict=True)
        ]

    def cuts(self) -> Iterator[Cut]:
        yield self.photo
        for reason in self.reasons + self.for_truth:
            yield from (reason.here, reason.there)


def large_photo(entry: Entry) -> Cut:
    return Cut(entry.hash, WHOLE, PHOTO_SIDE)


def _region(patch: Prototype | Neighbour, record: RunRecord) -> Region:
    if record.regions and patch.corners:
        side = record.regions.canvas
        return region_of(seen_box(patch.corners, side, side, side), side, side)
    side = record.grid.side
    return region_of(cell_box(patch.cell, record.grid, side, side), side, side)


def make_cards(record: RunRecord, nearest: dict[int, list[Neighbour]]) -> dict[int, Card]:
    return {
        prototype.id: Card(
            prototype,
            _region(prototype, record),
            [(each, Cut(each.entry.hash, _region(each, record))) for each in nearest[prototype.id]],
        )
        for prototype in record.prototypes
    }


def make_case(mistake: Mistake, cards: dict[int, Card]) -> Case:
    reply, size = mistake.reply, mistake.reply.image
    wording = word(reply, most=_TERMS_OF_A_MISTAKE)
    own = list(zip(wording.explanation.rows, reply.explanation.matches, strict=False))
    other = []
    if wording.contrast and isinstance(reply.contrast, ConceptsContrast):
        other = list(zip(wording.contrast.rows, reply.contrast.matches, strict=False))
    reasons = [
        Reason(
            number,
            row,
            match,
            Cut(mistake.entry.hash, region_of(match.box, size.width, size.height)),
            cards[match.prototype.id].patch,
        )
        for number, (row, match) in enumerate(own + other, 1)
    ]
    return Case(mistake, wording, reasons[: len(own)], reasons[len(own) :])
