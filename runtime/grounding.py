"""Keeping only those phrases of a sentence that one of the shown regions supports."""

import re
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass

import numpy as np

from protolens.runtime.phrases import PhraseFinder, Span
from protolens.runtime.phrasing import article_for, as_text
from protolens.schemas.narrator import ANY, Claim, Lexicon


@dataclass(frozen=True)
class Grounded:
    words: list[str]  # none, if no phrase is supported
    phrases: list[tuple[str, int]]  # each one's text, as the sentence has it, and its region


class Grounder:
    """Training rewards, and serving answers with, what this leaves of a sentence."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.finder = PhraseFinder(lexicon.parts, lexicon.wholes)
        self.columns = {claim: column for column, claim in enumerate(lexicon.claims)}

    def ground(self, words: Sequence[str], support: np.ndarray, shown: Collection[int]) -> Grounded:
        """`support` [R, K] is above 0 where a region supports a claim. The last is the photo."""
        spans = dict(self._judged(words, support, shown))
        kept = {span: region for span, region in spans.items() if region is not None}
        if not kept:
            return Grounded([], [])
        if len(kept) < len(spans):
            return self._rebuilt(words, kept)
        return Grounded([*words], [(as_text(words[s.start : s.stop]), kept[s]) for s in spans])

    def first_fault(
        self, words: Sequence[str], support: np.ndarray, shown: Collection[int]
    ) -> int | None:
        """The place of the word by which the first phrase that would be left out went wrong."""
        judged = self._judged(words, support, shown)
        if (span := next((each for each, region in judged if region is None), None)) is None:
            return None
        for place in range(span.start, span.stop):
            said = {ANY, *words[span.start : place + 1]}
            claims = {claim for claim in span.claims if said >= set(claim)}
            if claims and self._region(claims, support, shown) is None:
                break
        return place

    def _judged(
        self, words: Sequence[str], support: np.ndarray, shown: Collection[int]
    ) -> Iterator[tuple[Span, int | None]]:
        """Each phrase and its region. It has none if it says nothing new, or breaks off."""
        said = set[Claim]()
        for span in self.finder.spans(words):
            broken = _follows_article(words, span) and not {"N", "W"} & set(span.roles)
            useless = broken or span.claims <= said
            region = None if useless else self._region(span.claims, support, shown)
            said |= set() if region is None else span.claims
            yield span, region

    def _region(
        self, claims: Set[Claim], support: np.ndarray, shown: Collection[int]
    ) -> int | None:
        """The best window that supports all the claims, or else the whole photo."""
        if not claims <= self.columns.keys():
            return None
        weakest = support[:, [self.columns[claim] for claim in claims]].min(1)
        able = (region for region in shown if weakest[region] > 0)
        return max(able, key=lambda at: (at < len(support) - 1, weakest[at]), default=None)

    def _rebuilt(self, words: Sequence[str], kept: dict[Span, int]) -> Grounded:
        """Cutting a phrase out could break the grammar, so: "this bird is A and has B and C"."""
        lists: dict[str, list[tuple[list[str], list[str], int]]] = {"is": [], "has": []}
        for span, region in kept.items():
            own = [*words[span.start : span.stop]]
            article = [article_for(own[0])] if self._is_one_thing(words, span) else []
            if "Nb" in span.roles:
                own.insert(span.roles.index("b"), "that")
            verb = "has" if "N" in span.roles and "W" not in span.roles else "is"
            lists[verb].append((article, own, region))
        wholes = (word for word in words if self.finder.role(word) == "W")
        being, having = (_listed([a + own for a, own, _ in items]) for items in lists.values())
        if any("W" in span.roles for span in kept):
            subject, joint = ["this"], ["with"]
        else:
            whole = next(wholes, None)
            subject, joint = ["this", whole] if whole else ["it"], ["and", "has"]
        rest = ["is", *being, *joint * bool(having)] if being else ["has"]
        return Grounded(
            [*subject, *rest, *having],
            [(as_text(own), region) for items in lists.values() for _, own, region in items],
        )

    def _is_one_thing(self, words: Sequence[str], span: Span) -> bool:
        """Whether it needs an article, as "red crown" does and "red feet" and "rust" do not."""
        if not (noun := re.match("[^oNW]*(W|N+)", span.roles)):
            return False
        before = [self.finder.role(word) for word in words[: span.start]]
        if noun[1] == "W" or _follows_article(words, span):
            return True
        name = words[span.start + noun.end() - 1]
        return "d" in before and not name.endswith(("s", "feet", "teeth"))


def _follows_article(words: Sequence[str], span: Span) -> bool:
    return span.start > 0 and words[span.start - 1] in ("a", "an")


def _listed(items: Sequence[list[str]]) -> list[str]:
    joints = [[], *[[","]] * (len(items) - 2), ["and"]]
    return [word for joint, item in zip(joints, items, strict=False) for word in joint + item]
