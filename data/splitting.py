"""Dividing photos by group, with each class in proportion. No seed is involved: hashes choose."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from protolens.schemas.run import Entry

FOLDS = 5
LEAST_TO_HOLD_OUT = 4


def held_out(entries: list[Entry]) -> set[str]:
    """Paths of a tenth of each class, rising to a fifth in a small set. Each class keeps most."""
    share = min(max(80 / len(entries), 0.1), 0.2)
    sizes = Counter(entry.label for entry in entries)
    wanted = {
        label: (round(share * size) or 1) * (size >= LEAST_TO_HOLD_OUT)
        for label, size in sizes.items()
    }
    groups, taken = _groups(entries), Counter[str]()
    paths: set[str] = set()

    def take(group: list[Entry], counts: Counter[str]) -> None:
        taken.update(counts)
        paths.update(entry.path for entry in group)

    def leaves_enough(counts: Counter[str]) -> bool:
        return all(
            3 * (taken[label] + count) <= 2 * sizes[label] for label, count in counts.items()
        )

    for group in groups:
        counts = Counter(entry.label for entry in group)
        nearer = sum(
            abs(wanted[label] - taken[label]) - abs(wanted[label] - taken[label] - count)
            for label, count in counts.items()
        )
        if nearer > 0 and leaves_enough(counts):
            take(group, counts)
    # A class whose groups are all too large gives its smallest.
    for group in sorted(groups, key=len):
        counts = Counter(entry.label for entry in group)
        if any(wanted[label] and not taken[label] for label in counts) and leaves_enough(counts):
            take(group, counts)
    return paths


def folds(entries: list[Entry]) -> dict[str, int]:
    """Each path's fold. The largest groups go first, to where their classes are scarcest."""
    held, sizes = [Counter[str]() for _ in range(FOLDS)], [0] * FOLDS
    places: dict[str, int] = {}
    for group in sorted(_groups(entries), key=len, reverse=True):
        counts = Counter(entry.label for entry in group)
        *_, fold = min(
            (sum(held[fold][label] * count for label, count in counts.items()), sizes[fold], fold)
            for fold in range(FOLDS)
        )
        held[fold].update(counts)
        sizes[fold] += len(group)
        places |= {entry.path: fold for entry in group}
    return places


def _groups(entries: Iterable[Entry]) -> list[list[Entry]]:
    """In the order of one member's hash. That of the least would favour the large groups."""
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda each: each.hash[::-1]):
        groups[entry.path if entry.group is None else entry.group].append(entry)
    return sorted(groups.values(), key=lambda group: group[0].hash)
