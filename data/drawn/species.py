"""The drawn classes. No single part gives one away, and any two parts do."""

import random
from typing import NamedTuple

TELLING_PARTS = ("beak", "wing", "tail")
PARTS = ("body", "head", *TELLING_PARTS)


class Species(NamedTuple):
    name: str
    beak: str
    wing: str
    tail: str


_BEAKS = ("long red", "hooked yellow", "wide black")
_WINGS = ("striped blue", "spotted orange", "plain green")
_TAILS = ("forked purple", "fanned pink", "curled white")
_NAMES = ("Ardel", "Bosk", "Corrin", "Dunlet", "Ember", "Fenwick", "Gallow", "Hesper", "Ivory")

# A Latin square: two species share at most one part.
SPECIES = [
    Species(
        name,
        _BEAKS[index % 3],
        _WINGS[(index + index // 3) % 3],
        _TAILS[(index + 2 * (index // 3)) % 3],
    )
    for index, name in enumerate(_NAMES)
]

_OPENINGS = (
    "this creature has",
    "it has",
    "the bird has",
    "a small bird with",
    "this is a bird with",
)


def captions(species: Species, hidden: str | None, seed: int) -> list[str]:
    """Five sentences, each naming every visible telling part."""
    generator = random.Random(seed)
    phrases = [f"a {getattr(species, part)} {part}" for part in TELLING_PARTS if part != hidden]
    orders = (generator.sample(phrases, len(phrases)) for _ in _OPENINGS)
    return [
        f"{opening} {', '.join(order[:-1])} and {order[-1]}."
        for opening, order in zip(_OPENINGS, orders, strict=True)
    ]
