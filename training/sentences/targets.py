"""The sentences that the generator is taught to say of each photo.

Free captions of one photo differ so much that a small network learns little from them but their
commonest phrases. So a photo is taught the training captions that best agree with its own and with
those of the photos most like it.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from protolens.training.models.addons import unit
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.vocabulary import previous_tokens, word_pairs

_PER_PHOTO = 3
_OWN_SHARE = 0.1
_MOST_CANDIDATES = 30_000
_COMPARED_WORDS = 192


class Targets(NamedTuple):
    captions: Tensor  # [M]: indices in the corpus
    photos: Tensor  # [M]


def choose_targets(corpus: Corpus, pooled: Tensor, neighbours: int) -> Targets:
    tokens = corpus.tokens[corpus.imitated]
    follows = word_pairs(corpus.tokens, corpus.words)
    sayable = follows[previous_tokens(tokens), tokens].sum(1) > corpus.lengths[corpus.imitated]
    candidates = np.flatnonzero(sayable)
    if not neighbours or len(candidates) < _PER_PHOTO * neighbours:
        return Targets(corpus.imitated, corpus.owners[corpus.imitated])
    candidates = candidates[:: -(-len(candidates) // _MOST_CANDIDATES)]
    best = corpus.cider.best_references(
        _mixtures(corpus, pooled, neighbours), candidates, _PER_PHOTO
    )
    photos = torch.arange(len(pooled)).repeat_interleave(_PER_PHOTO)
    return Targets(corpus.imitated[best.ravel()], photos)


def _mixtures(corpus: Corpus, pooled: Tensor, neighbours: int) -> sparse.csr_array:
    """[N, N]: each photo, and those that look most alike and are described most alike."""
    words = corpus.word_shares(min(len(corpus.words), _COMPARED_WORDS))
    traits = torch.cat([unit(pooled), unit(words - words.mean(0))], 1)
    count = min(neighbours, len(traits))
    nearest = torch.cat([(some @ traits.T).topk(count).indices for some in traits.split(512)])
    rows = np.repeat(np.arange(len(traits)), count)
    weights = np.full(len(rows), (1 - _OWN_SHARE) / count)
    others = sparse.csr_array((weights, (rows, nearest.numpy().ravel())), (len(traits),) * 2)
    return others + _OWN_SHARE * sparse.eye_array(len(traits), format="csr")
