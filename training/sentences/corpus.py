"""The training captions as tensors, and batches of them."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.schemas.errors import UserError
from protolens.schemas.narrator import END
from protolens.training.sentences.captions import Captions
from protolens.training.sentences.consensus import Cider
from protolens.training.sentences.vocabulary import (
    LEAST_PHOTOS,
    choose_words,
    encode,
    lengths,
    word_pairs,
)

_LEAST_TO_SPLIT = 96
# As in the paper. Further captions teach the word detectors and the sentence classifier.
_IMITATED = 5


class Corpus:
    def __init__(self, captions: Captions, labels: list[str]) -> None:
        self.entries = list(captions.of_photo)
        self.of_photo = list(captions.of_photo.values())
        flat = [caption for own in self.of_photo for caption in own]
        self.words = choose_words(self.of_photo)
        self.tokens = encode(flat, self.words)  # [S, T]
        self.lengths = lengths(self.tokens)
        self._counts = torch.tensor([len(own) for own in self.of_photo])
        self.owners = torch.repeat_interleave(self._counts)  # [S]: each caption's photo
        places = torch.cat([torch.arange(len(own)) for own in self.of_photo])
        self.imitated = torch.nonzero(places < _IMITATED)[:, 0]
        self.classes = torch.tensor([labels.index(e.label) for e in self.entries])  # of each photo
        self.follows = word_pairs(self.tokens, self.owners, self.words)
        if not (self.follows[END].any() and self.follows[:, END].any()):
            raise UserError(
                "The captions have too little in common. A sentence uses only words and pairs of "
                f"words that were written of {LEAST_PHOTOS} photos or more, so caption more photos."
            )

    def word_shares(self, words: int) -> Tensor:
        """[N, W]: the share of each photo's captions that hold each of the first tokens."""
        holds = torch.zeros(len(self.tokens), words + 1, dtype=torch.bool)
        holds.scatter_(1, self.tokens.clamp(max=words), True)
        sums = torch.zeros(len(self.entries), words).index_add(
            0, self.owners, holds[:, :-1].float()
        )
        return sums / self._counts[:, None]

    def agreements(self, sentences: Sequence[Sequence[str]], photos: Tensor) -> Tensor:
        """[N]: the CIDEr of each sentence against its photo's captions."""
        scores = self.cider.scores([_scored(each) for each in sentences], photos.numpy())
        return torch.from_numpy(scores).float()

    def batch(self, size: int, captions: Tensor) -> tuple[Tensor, ...]:
        """Places in `captions`, drawn at random, in parts of like length so that little is padding.

        Whole batches of one length would be cheaper, but the rare short ones then teach too little.
        """
        drawn = torch.randint(len(captions), (size,))
        cuts = [size * 3 // 4] if size >= _LEAST_TO_SPLIT else []
        return drawn[self.lengths[captions[drawn]].argsort(stable=True)].tensor_split(cuts)

    @functools.cached_property
    def cider(self) -> Cider:
        """Its references are the `imitated` captions."""
        return Cider([[_scored(each) for each in own[:_IMITATED]] for own in self.of_photo])


def _scored(words: Sequence[str]) -> list[str]:
    """Without commas, and with its end, so that a sentence gains nothing by breaking off."""
    return [*(word for word in words if word != ","), "."]
