"""CIDEr-D as sparse products: how far a sentence agrees with other sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

Words = Sequence[str]
_ORDERS = 4
_LENGTH_SIGMA = 6


class Cider:
    """Rarity is counted over `references`, which holds the sentences of each photo."""

    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        photos = Counter(
            gram for own in references for gram in {g for each in own for g in _grams(each)}
        )
        self._rarest = math.log(len(references))
        self._rarity = {gram: self._rarest - math.log(count) for gram, count in photos.items()}
        self._columns: dict[tuple[tuple[str, ...], int], int] = {}
        self._sentences = [each for own in references for each in own]
        self.owners = np.repeat(np.arange(len(references)), [len(own) for own in references])
        self.lengths = np.array([len(each) for each in self._sentences])
        self.references = self._vectors(self._sentences, are_references=True)

    def candidates(self, sentences: Sequence[Words]) -> sparse.csr_array:
        """[S, F]. Its product with a reference's row is their CIDEr before the length penalty."""
        return self._vectors(sentences, are_references=False)

    def scores(self, sentences: Sequence[Words], photos: np.ndarray) -> np.ndarray:
        """Each sentence's CIDEr against the references of the photo beside it."""
        starts, ends = (self.owners.searchsorted(photos, side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(photos)), ends - starts)
        others = np.concatenate(list(map(np.arange, starts, ends, strict=True)))
        return np.bincount(rows, self._pairs(sentences, rows, others)) / (ends - starts)

    def _pairs(
        self, sentences: Sequence[Words], rows: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """The score of each sentence in `rows` against the reference beside it in `others`."""
        vectors, sizes = self.candidates(sentences), np.array([len(each) for each in sentences])
        chunks = (slice(start, start + 2**15) for start in range(0, len(rows), 2**15))
        cosines = [vectors[rows[at]].multiply(self.references[others[at]]).sum(1) for at in chunks]
        return np.concatenate([[], *cosines]) * length_penalty(sizes[rows] - self.lengths[others])

    def mixture_scores(
        self, mixtures: sparse.csr_array, allowed: np.ndarray
    ) -> Iterator[np.ndarray]:
        """[N, A], in parts: the score of each `allowed` reference for each mixture of photos.

        A row of `mixtures` weighs photos. No reference gains from agreeing with itself.
        """
        shares = 1 / np.bincount(self.owners)[self.owners]
        photos = sparse.csr_array((shares, (self.owners, np.arange(len(shares)))))
        shared = np.flatnonzero((self.references > 0).sum(0) > 1)
        references = self.references[:, shared]
        vectors = self.candidates([self._sentences[at] for at in allowed])[:, shared]
        with_itself = vectors.multiply(references[allowed]).sum(1)
        fit = length_penalty(np.arange(self.lengths.max() + 1)[:, None] - self.lengths).mean(1)
        vectors = vectors.astype(np.float32)
        for start in range(0, mixtures.shape[0], 128):
            weights = mixtures[start : start + 128] @ photos
            scores = (vectors @ (weights @ references).T.astype(np.float32).toarray("C")).T
            scores = scores - weights[:, allowed].multiply(with_itself).toarray()
            yield scores * fit[self.lengths[allowed]]

    def _vectors(self, sentences: Sequence[Words], are_references: bool) -> sparse.csr_array:
        """The k-th use of an n-gram has a column of its own, so that a product clips counts."""
        values, columns, starts = [], [], [0]
        for sentence in sentences:
            counts, squares = Counter(_grams(sentence)), [0.0] * (_ORDERS + 1)
            for gram, count in counts.items():
                squares[len(gram)] += (count * self._rarity.get(gram, self._rarest)) ** 2
            for gram, count in counts.items():
                if rarity := self._rarity.get(gram):
                    value = rarity / math.sqrt(squares[len(gram)])
                    for use in range(count):
                        if are_references:
                            self._columns.setdefault((gram, use), len(self._columns))
                        if (column := self._columns.get((gram, use))) is not None:
                            columns.append(column)
                            values.append(value * count * 10 / _ORDERS if are_references else value)
            starts.append(len(values))
        shape = len(sentences), max(len(self._columns), 1)
        return sparse.csr_array((np.array(values), np.array(columns, int), starts), shape)


def length_penalty(differences: np.ndarray) -> np.ndarray:
    return np.exp(-(differences**2) / (2 * _LENGTH_SIGMA**2))


def _grams(words: Words) -> Iterator[tuple[str, ...]]:
    for order in range(1, _ORDERS + 1):
        yield from zip(*(words[start:] for start in range(order)), strict=False)
