"""What the captions claim: which words name parts, and which photo is given which trait."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from protolens.runtime.phrases import ROLES, PhraseFinder
from protolens.schemas.errors import UserError
from protolens.schemas.narrator import ANY, WHOLE_THING, Lexicon
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.vocabulary import LEAST_PHOTOS

_MOST_CLAIMS = 700
# However seldom captions agree, a claim needs some sign of being true.
_LEAST_RECALL = 0.2
# A part's name ends a run of words, as in "a red crown", in at least this share of its uses.
_ENDING = 0.22
_AFTER_A_SUBJECT = frozenset(("has", "have", "is", "with", "that", "shows"))


class Claims:
    def __init__(self, corpus: Corpus) -> None:
        captions = [caption for own in corpus.of_photo for caption in own]
        parts, wholes = _nouns(captions, corpus.words)
        finder, known = PhraseFinder(parts, wholes), {ANY, *corpus.words}
        made = [{claim for s in finder.spans(each) for claim in s.claims} for each in captions]
        owned = zip(corpus.owners.tolist(), made, strict=True)
        photos = Counter(claim for _, claim in {(at, each) for at, own in owned for each in own})
        shared = (c for c, count in photos.items() if count >= LEAST_PHOTOS and known >= set(c))
        # A part's bare claim is at least as common as any other of it, and comes before them.
        claims = sorted(shared, key=lambda claim: (-photos[claim], claim))[:_MOST_CLAIMS]
        if not claims:
            raise UserError(
                f"No phrase, such as 'a red crown', is in the captions of {LEAST_PHOTOS} photos."
            )
        self.lexicon = Lexicon(wholes=wholes, parts=parts, claims=claims)
        self.parts = sorted({part for _, part in claims} - {WHOLE_THING})

        columns = {claim: column for column, claim in enumerate(claims)}
        cells = [(at, columns[c]) for at, own in enumerate(made) for c in own if c in columns]
        every = sparse.csr_array(
            (np.ones(len(cells), np.float32), tuple(np.array(cells).T)), (len(made), len(claims))
        )
        # [S, K]: the claims of each caption that makes no unknown one.
        complete = np.array([own <= columns.keys() for own in made])
        self.of_caption = sparse.csr_array(every.multiply(complete[:, None]))
        owners = sparse.csr_array(
            (np.ones(len(made), np.float32), (corpus.owners.numpy(), np.arange(len(made))))
        )
        # [N, K]: how many of a photo's captions make each claim.
        self.counts = torch.from_numpy((owners @ every).toarray())
        traits = self.counts[:, [trait != ANY for trait, _ in claims]]
        self.recall = recall(traits, corpus.owners.bincount())

    def part_of(self) -> Tensor:
        """[K]: each claim's place in `parts`, or their number if it is of the whole thing."""
        places = [*self.parts, WHOLE_THING]
        return torch.tensor([places.index(part) for _, part in self.lexicon.claims])


def recall(counts: Tensor, captions: Tensor) -> float:
    """The chance that a true claim is in some caption of its photo, from `counts` [N, K].

    What one of a photo's `captions` [N] says is taken as true, and the others show how often that
    gets said. Single captions cannot show it, and are taken to say everything.
    """
    counts, captions = counts[captions > 1], captions[captions > 1]
    if not counts.any():
        return 1
    alone, each = float((counts == 1).sum() / counts.sum()), float(captions.float().mean())
    return max(1 - alone ** (each / (each - 1)), _LEAST_RECALL)


def _nouns(captions: Sequence[Sequence[str]], words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those of `words` that name parts, and those that name the whole thing."""
    uses, endings, subjects = Counter[str](), Counter[str](), Counter[str]()
    for caption in captions:
        padded, opening = (",", *caption, ","), True
        for before, word, after in zip(padded, padded[1:], padded[2:], strict=False):
            if word not in ROLES:
                uses[word] += 1
                endings[word] += _ends_a_phrase(before, after)
                subjects[word] += opening and after in _AFTER_A_SUBJECT
            opening = opening and word not in ("has", "have", "with", "shows")
    wholes = [word for word in words if subjects[word] > uses[word] / 2]
    parts = [word for word in words if endings[word] > _ENDING * uses[word] and word not in wholes]
    return parts, wholes


def _ends_a_phrase(before: str, after: str) -> bool:
    """For the word between them. Not so in "a red and", "medium sized" or "shades of"."""
    if after not in ROLES or ROLES[after] == "f" or after in ("of", "to"):
        return False
    return before not in ROLES or (before in ("a", "an") and ROLES[after] != "j")
