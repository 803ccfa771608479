"""The training captions as tensors, and batches of them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from training.figures import class_indices
from training.sentences.captions import Captions
from training.sentences.consensus import Cider
from training.sentences.vocabulary import choose_words, encode, lengths

# Batches that are drawn together and sorted by length, so that little of each is padding.
_SORTED_TOGETHER = 8


class Corpus:
    def __init__(self, captions: Captions, labels: list[str]) -> None:
        self.entries = list(captions.of_photo)
        self._of_photo = list(captions.of_photo.values())
        flat = [caption for own in self._of_photo for caption in own]
        self.words = choose_words(flat)
        self.tokens = encode(flat, self.words)  # [S, T]
        self.lengths = lengths(self.tokens)
        self._counts = torch.tensor([len(own) for own in self._of_photo])
        self.owners = torch.repeat_interleave(self._counts)  # [S]: each caption's photo
        self.classes = class_indices(self.entries, labels)  # of each photo

    def word_shares(self, words: int) -> Tensor:
        """[N, W]: the share of each photo's captions that hold each of the first tokens."""
        holds = torch.zeros(len(self.tokens), words + 1, dtype=torch.bool)
        holds.scatter_(1, self.tokens.clamp(max=words), True)
        sums = torch.zeros(len(self.entries), words).index_add(
            0, self.owners, holds[:, :-1].float()
        )
        return sums / self._counts[:, None]

    def weights(self, consensus: float) -> Tensor:
        """[S]. Photos count alike; within one, a caption counts by its agreement with the rest."""
        weights = self._agreement**consensus if consensus else torch.ones(len(self.tokens))
        return weights / torch.bincount(self.owners, weights)[self.owners]

    def batches(self, size: int, weights: Tensor) -> Iterator[Tensor]:
        """Indices of captions, without end."""
        while True:
            drawn = torch.multinomial(weights, size * _SORTED_TOGETHER, replacement=True)
            batches = drawn[self.lengths[drawn].argsort(stable=True)].view(-1, size)
            yield from batches[torch.randperm(_SORTED_TOGETHER)]

    @functools.cached_property
    def _agreement(self) -> Tensor:
        cider = Cider([[without_commas(each) for each in own] for own in self._of_photo])
        return torch.from_numpy(np.nan_to_num(cider.agreement()) + 0.01)


def without_commas(words: Sequence[str]) -> list[str]:
    return [word for word in words if word != ","]
