"""Finding the phrases of a sentence, and what each claims.

It needs no tagger. English's small words are listed here, the captions show which of the others
name a part, and all the rest are traits.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from protolens.schemas.narrator import ANY, WHOLE_THING, Claim

# A letter for each role, so that a regular expression can read a sentence. Of the other words,
# N names a part, W the whole thing, and T is a trait.
_SMALL_WORDS = {
    "j": "and ,",
    "b": "is are",
    "r": "that which",
    "d": "a an the its it's his her their",
    "o": "on in at around across over under along down near above below behind throughout "
    "through between underneath atop covering",
    "f": "very quite mostly mainly all completely entirely slightly particular also both some "
    "primarily almost overall just color colour colored coloured size sized shaped",
    "x": "this these those it they there has have having had shows with or but of to from by "
    "for as well while than into be being like except up out about then he she",
}
ROLES = {word: role for role, words in _SMALL_WORDS.items() for word in words.split()}

_TRAITS = "f*T(?:[jf]*T)*f*"
# "wings that are black", "a white belly and breast", "a yellow bird", "black on its wings", "red".
_PHRASE = re.compile(
    rf"(?:(?:{_TRAITS})?(?:W|N+(?:r?b{_TRAITS}(?![Tf]*[NW])|(?:j+N+(?!N*r?b))*))|{_TRAITS})"
    r"(?:od?N+)?"
)


@dataclass(frozen=True)
class Span:
    """A phrase is `words[start:stop]`."""

    start: int
    stop: int
    roles: str
    claims: frozenset[Claim]


class PhraseFinder:
    def __init__(self, parts: Collection[str], wholes: Collection[str]) -> None:
        self._roles = dict.fromkeys(parts, "N") | dict.fromkeys(wholes, "W") | ROLES

    def role(self, word: str) -> str:
        return self._roles.get(word, "T")

    def spans(self, words: Sequence[str]) -> Iterator[Span]:
        """Every word that is a trait or a part is in one of them."""
        for found in _PHRASE.finditer("".join(map(self.role, words))):
            own, roles = words[found.start() : found.end()], found[0]
            traits, parts = [], []
            for word, role, following in zip(own, roles, roles[1:] + " ", strict=True):
                # In "wing bars", the bars are the part.
                if role == "T" or role == following == "N":
                    traits.append(word)
                elif role == "N":
                    parts.append(word)
            claims = {(trait, part) for trait in traits for part in parts or [WHOLE_THING]}
            if claims := claims | {(ANY, part) for part in parts}:
                yield Span(found.start(), found.end(), roles, frozenset(claims))
