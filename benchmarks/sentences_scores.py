"""How well sentences fit their photos' captions: the paper's measures, and two of ours."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from protolens.data.table import read_table
from protolens.runtime.phrases import PhraseFinder
from protolens.schemas.narrator import ANY, Claim
from protolens.schemas.run import Entry
from protolens.training.sentences.consensus import Cider, length_penalty
from protolens.training.sentences.vocabulary import split_words

_REFERENCES = 5


def plain(text: str) -> str:
    """In lower case, without punctuation."""
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def reason(sentence: str) -> str:
    """What is scored of a sentence. One without a phrase scores nothing."""
    return plain(sentence.partition(" because ")[2])


class Scorer:
    """For a reason of each of `entries`. The `others` only help to count how rare a word is."""

    def __init__(self, table: Path, entries: Sequence[Entry], others: Sequence[Entry] = ()) -> None:
        captions = defaultdict(list)
        for row in read_table(table, {"image": ["image"], "caption": ["caption"]}):
            captions[row.cells["image"]].append(row.cells["caption"])
        self._captions, every = [captions[each.path] for each in entries], [*entries, *others]
        self._references = [list(map(plain, captions[e.path][:_REFERENCES])) for e in every]
        self._cider = Cider([[each.split() for each in own] for own in self._references])
        self._labels, classes = np.unique([each.label for each in every], return_inverse=True)
        self._classes, self._of_class = classes[: len(entries)], classes[self._cider.owners]

    def ciders(self, reasons: Sequence[str]) -> np.ndarray:
        return 100 * self._cider.scores([each.split() for each in reasons], np.arange(len(reasons)))

    def own_photo(self, reasons: Sequence[str]) -> float:
        """Of pairs of photos of a class: how often one's reason fits its own captions better.

        A tie counts half, so a reason that depends on the true class alone gets exactly 0.5.
        """
        first, second = np.nonzero(self._classes[:, None] == self._classes)
        first, second = first[first != second], second[first != second]
        others = 100 * self._cider.scores([reasons[at].split() for at in first], second)
        return float(np.sign((self.ciders(reasons)[first] - others).round(9)).mean() + 1) / 2

    def borne_out(self, reasons: Sequence[str], finder: PhraseFinder) -> float:
        """Of claims such as "red crown": the share that some caption of the photo makes too."""

        def claims(text: str) -> set[Claim]:
            return {c for s in finder.spans(split_words(text)) for c in s.claims if c[0] != ANY}

        pairs = zip(map(claims, reasons), self._captions, strict=True)
        known = ((said, set().union(*map(claims, own))) for said, own in pairs)
        return float(np.mean([claim in written for said, written in known for claim in said]))

    def of_classes(self, reasons: Sequence[str], predicted: Sequence[str]) -> tuple[float, float]:
        """The paper's class similarity and class rank, over the photos that were labelled right."""
        right = np.flatnonzero(self._labels[self._classes] == np.array(predicted))
        scores = self._class_scores([reasons[at].split() for at in right])
        own = scores[np.arange(len(right)), self._classes[right]]
        # Ties share their places, or an empty reason would rank first.
        above, level = (scores > own[:, None]).sum(1), (scores == own[:, None]).sum(1)
        return 100 * own.mean(), (above + (level + 1) / 2).mean()

    def by_coco(self, reasons: Sequence[str]) -> tuple[float, float]:
        """CIDEr and METEOR as papers compute them. Our CIDEr must be theirs for every photo."""
        from pycocoevalcap.cider.cider import Cider as CocoCider
        from pycocoevalcap.meteor.meteor import Meteor

        given = dict(enumerate(self._references)), {at: [each] for at, each in enumerate(reasons)}
        cider, of_photo = CocoCider().compute_score(*given)
        np.testing.assert_allclose(self.ciders(reasons), 100 * of_photo, atol=1e-7)
        return 100 * cider, 100 * Meteor().compute_score(*given)[0]

    def _class_scores(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """[S, K]: each sentence's CIDEr against all the references of each class."""
        cider, counts = self._cider, np.bincount(self._of_class)
        vectors, lengths = cider.candidates(sentences), np.array([len(each) for each in sentences])
        scores = np.zeros((len(sentences), len(counts)))
        for length in np.unique(lengths):
            weights = length_penalty(length - cider.lengths) / counts[self._of_class]
            means = sparse.csr_array((weights, (self._of_class, np.arange(len(weights)))))
            rows = np.flatnonzero(lengths == length)
            scores[rows] = (vectors[rows] @ (means @ cider.references).T).toarray()
        return scores
