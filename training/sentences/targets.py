"""The sentences that the generator is taught to say of each photo.

Free captions of one photo differ so much that a small network learns little from them but their
commonest phrases. So a photo is taught the training captions that best agree with its own and with
those of the photos most like it, among those whose every phrase its regions support.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from protolens.training.models.addons import unit
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.vocabulary import previous_tokens

_PER_PHOTO = 3
_OWN_SHARE = 0.1
_MOST_CANDIDATES = 30_000
_COMPARED_WORDS = 192


class Checks(NamedTuple):
    claims: sparse.csr_array  # [S, K]: those of each caption; none if it makes an unknown one
    supported: Tensor  # [N, K]: whether some shown region of a photo supports a claim


class Targets(NamedTuple):
    captions: Tensor  # [M]: indices in the corpus
    photos: Tensor  # [M]


def choose_targets(
    corpus: Corpus, pooled: Tensor, neighbours: int, checks: Checks | None = None
) -> Targets:
    own = Targets(corpus.imitated, corpus.owners[corpus.imitated])
    tokens = corpus.tokens[corpus.imitated]
    sayable = corpus.follows[previous_tokens(tokens), tokens].sum(1)
    candidates = np.flatnonzero(sayable > corpus.lengths[corpus.imitated])
    if checks:
        candidates = candidates[checks.claims[corpus.imitated[candidates].numpy()].sum(1) > 0]
    if not neighbours or len(candidates) < _PER_PHOTO * neighbours:
        return own
    candidates = candidates[:: -(-len(candidates) // _MOST_CANDIDATES)]
    captions, best, done = corpus.imitated[candidates], [], 0
    claims = checks and checks.claims[captions.numpy()]
    for scores in corpus.cider.mixture_scores(_mixtures(corpus, pooled, neighbours), candidates):
        if checks:
            failed = claims @ ~checks.supported[done : done + len(scores)].numpy().T
            scores[failed.T > 0] = -np.inf
        best.append(torch.from_numpy(scores).topk(_PER_PHOTO))
        done += len(scores)
    values, places = map(torch.cat, zip(*best, strict=True))
    photos, ranks = values.isfinite().nonzero().T
    return Targets(captions[places[photos, ranks]], photos) if len(photos) else own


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
