"""Where a table's rows are on the photo, and what those rectangles mean."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from protolens.schemas.reasoning import Box
from protolens.schemas.reply import ImageSize, Match, Step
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
_STRONGEST_FIRST: tuple[Emphasis, ...] = ("turn", "strong", "minor", "absent")
# More boxes than this would hide the photo.
_MOST_DRAWN = 3
# In characters. A forest's tag could otherwise be wider than the photo.
_LONGEST_TAG = 24


def placed_table(
    heading: str,
    rows: list[Row],
    totals: list[Row],
    matches: Sequence[Match],
    size: ImageSize,
    looked_at: Sequence[Box] = (),
    meanings: Mapping[Emphasis, str] | None = None,
) -> Table:
    """There is one of `matches` for each of `rows`. `meanings` says what each kind of box holds."""
    for number, row in enumerate(rows, 1):
        row.number = row.number or str(number)
    places = places_of(rows, matches, size, looked_at)
    wide = [index for place in places if place.whole for index in place.rows]
    for row in (rows[index] for index in wide):
        row.remark = ", ".join(filter(None, ("whole photo", row.remark)))
    sentences = [SEEN_WHOLE]
    if _are_sealed(matches):
        sentences = [SEEN_ALONE]
        if wide := [index for index in wide if not rows[index].folded]:
            numbers = _numbers(rows, wide)
            which = f"rows {numbers} come" if wide[1:] else f"row {numbers} comes"
            sentences.append(_WIDE.format(rows=which))
        if any(isinstance(match, Step) and not match.present for match in matches):
            sentences.append(_ABSENT)
    used = {place.emphasis for place in places if any(not rows[at].folded for at in place.rows)}
    legend = {emphasis: text for emphasis, text in (meanings or {}).items() if emphasis in used}
    seen = " ".join(sentences)
    return Table(heading=heading, rows=rows, totals=totals, places=places, legend=legend, seen=seen)


def places_of(
    rows: Sequence[Row], matches: Sequence[Match], size: ImageSize, looked_at: Sequence[Box] = ()
) -> list[Place]:
    """Each distinct rectangle once, from left to right."""
    whole = (0, 0, size.width, size.height)
    sharing: dict[Box, list[int]] = {
        box: [] for box in (looked_at if _are_sealed(matches) else [whole])
    }
    for index, match in enumerate(matches):
        sharing.setdefault(match.box, []).append(index)
    places = [_place(box, own, rows, box == whole) for box, own in sorted(sharing.items())]

    # A sum's first terms are its largest, and a tree's last questions are its most specific.
    order = -1 if any(isinstance(match, Step) for match in matches) else 1

    def weight(place: Place) -> tuple[bool, int, int]:
        listed = [order * index for index in place.rows if not rows[index].folded]
        return not listed, _STRONGEST_FIRST.index(place.emphasis), min(listed, default=0)

    for place in sorted((each for each in places if not each.whole), key=weight)[_MOST_DRAWN:]:
        place.folded = True
    return places


def _place(box: Box, indices: list[int], rows: Sequence[Row], whole: bool) -> Place:
    listed = [index for index in indices if not rows[index].folded]
    kinds = {"turn" if rows[index].turn else rows[index].emphasis for index in listed}
    if len(label := _numbers(rows, listed)) > _LONGEST_TAG:
        label = f"{_numbers(rows, listed[:3])} and {len(listed) - 3} more"
    return Place(
        box=box,
        rows=indices,
        label=f"{label or 'Seen'}: the whole photo" if whole else label or "Also seen",
        emphasis=next((each for each in _STRONGEST_FIRST if each in kinds), "minor"),
        whole=whole,
    )


def _are_sealed(matches: Sequence[Match]) -> bool:
    return all(match.box == match.seen for match in matches)


def _numbers(rows: Sequence[Row], indices: list[int]) -> str:
    """As in "1-4, 7, 8"."""
    runs = groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    numbers = ([rows[index].number for _, index in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(run) for run in numbers)
