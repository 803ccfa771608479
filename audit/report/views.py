"""What the report shows of a prototype, a class, a branch and a mistake, pictures still uncut."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from protolens.audit.report.gallery import Cut, Region, region_of
from protolens.audit.report.held_out import Mistake
from protolens.audit.report.nearest import Neighbour
from protolens.runtime.boxes import cell_box
from protolens.runtime.explain.kinds import word
from protolens.runtime.render.canvas import Point, clear_spots
from protolens.schemas.reasoning import Grid, Prototype
from protolens.schemas.reply import ConceptsContrast, Match
from protolens.schemas.run import RunRecord
from protolens.schemas.wording import Row, Wording
from protolens.training.revision.marks import Mark

_TERMS_OF_A_MISTAKE = 3
# A number's width, as a share of its photo's longer side.
_BADGE = 0.06


@dataclass(frozen=True)
class Card:
    prototype: Prototype
    region: Region
    neighbours: list[tuple[Neighbour, Cut]]

    @property
    def photo(self) -> Cut:
        return Cut(self.prototype.source)

    @property
    def patch(self) -> Cut:
        return Cut(self.prototype.source, self.region)

    def cuts(self) -> list[Cut]:
        return [self.photo, self.patch, *(cut for _, cut in self.neighbours)]


@dataclass(frozen=True)
class Suspect:
    mark: Mark
    region: Region
    banned: bool

    @property
    def photo(self) -> Cut:
        return Cut(self.mark.patch.entry.hash)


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
        return Cut(self.mistake.entry.hash)

    def numbers(self) -> list[tuple[Reason, Point]]:
        """Where each reason's number stands, in shares of the photo."""
        reasons, size = self.reasons + self.for_truth, self.mistake.reply.image
        badge = _BADGE * max(size.width, size.height)
        spots = clear_spots([each.match.box[:2] for each in reasons], badge, size.width)
        return [
            (reason, (x / size.width, y / size.height))
            for reason, (x, y) in zip(reasons, spots, strict=True)
        ]

    def cuts(self) -> Iterator[Cut]:
        yield self.photo
        for reason in self.reasons + self.for_truth:
            yield from (reason.here, reason.there)


def _cell_region(cell: int, grid: Grid) -> Region:
    return region_of(cell_box(cell, grid, grid.side, grid.side), grid.side, grid.side)


def make_cards(record: RunRecord, nearest: dict[int, list[Neighbour]]) -> dict[int, Card]:
    return {
        prototype.id: Card(
            prototype,
            _cell_region(prototype.cell, record.grid),
            [
                (each, Cut(each.entry.hash, _cell_region(each.cell, record.grid)))
                for each in nearest[prototype.id]
            ],
        )
        for prototype in record.prototypes
    }


def make_suspect(mark: Mark, record: RunRecord) -> Suspect:
    place = mark.patch.entry.hash, mark.patch.cell
    banned = any((each.source, each.cell) == place for each in record.banned)
    return Suspect(mark, _cell_region(mark.patch.cell, record.grid), banned)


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
