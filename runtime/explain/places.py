"""Where a table's rows are on the photo, and what those rectangles mean."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from protolens.schemas.reasoning import Box
from protolens.schemas.reply import ImageSize, Match
from protolens.schemas.wording import Emphasis, Place, Row, Table

SEEN_WHOLE = (
    "The model saw the whole photo, and the whole of each patch's photo. A box is only where it "
    "read the match, so anything outside it may have counted too."
)
SEEN_ALONE = (
    "A first glance chose where to look. The model then saw each box alone, as it saw each "
    "training patch: nothing outside a box had any effect on its similarity."
)
_WIDE = "When it is unsure it also looks at the whole photo, and {rows} from that wide look."
_ABSENT = "A no means only that nothing it looked at was close enough."
_STRONGEST_FIRST: tuple[Emphasis, ...] = ("strong", "minor", "absent")


def placed_table(
    heading: str, rows: list[Row], totals: list[Row], matches: Sequence[Match], size: ImageSize
) -> Table:
    """There is one of `matches` for each of `rows`."""
    places = places_of(rows, matches, size)
    wide = [index for place in places if place.whole for index in place.rows]
    for row in (rows[index] for index in wide):
        row.remark = ", ".join(filter(None, ("whole photo", row.remark)))
    sentences = [SEEN_WHOLE]
    if _are_sealed(matches):
        sentences = [SEEN_ALONE]
        if wide:
            which = f"rows {_numbers(wide)} come" if wide[1:] else f"row {_numbers(wide)} comes"
            sentences.append(_WIDE.format(rows=which))
        if any(row.emphasis == "absent" for row in rows):
            sentences.append(_ABSENT)
    return Table(heading=heading, rows=rows, totals=totals, places=places, seen=" ".join(sentences))


def places_of(rows: Sequence[Row], matches: Sequence[Match], size: ImageSize) -> list[Place]:
    """Each distinct rectangle once, from left to right."""
    whole = (0, 0, size.width, size.height)
    sharing: dict[Box, list[int]] = defaultdict(list, {} if _are_sealed(matches) else {whole: []})
    for index, match in enumerate(matches):
        sharing[match.box].append(index)
    places = []
    for box, indices in sorted(sharing.items()):
        kinds, label = {rows[index].emphasis for index in indices}, _numbers(indices)
        places.append(
            Place(
                box=box,
                rows=indices,
                label=f"{label or 'Seen'}: the whole photo" if box == whole else label,
                emphasis=next((each for each in _STRONGEST_FIRST if each in kinds), "strong"),
                whole=box == whole,
            )
        )
    return places


def _are_sealed(matches: Sequence[Match]) -> bool:
    return all(match.box == match.seen for match in matches)


def _numbers(indices: list[int]) -> str:
    """Counted from one, as in "1-4, 7, 8"."""
    runs = groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    numbers = ([str(index + 1) for _, index in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(run) for run in numbers)
