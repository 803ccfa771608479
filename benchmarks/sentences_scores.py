"""The paper's four measures of a set of sentences.

It needs Java, and `pip install --no-deps pycocoevalcap`, which Protolens itself does not.
"""

import re
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.cider.cider import Cider as CocoCider
from pycocoevalcap.meteor.meteor import Meteor
from scipy import sparse

from protolens.training.sentences.consensus import Cider, length_penalty

HEADER = ("CIDEr", "METEOR", "class similarity", "class rank", "distinct")


def plain(text: str) -> str:
    """In lower case, without punctuation."""
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


class Scorer:
    """The class measures need a billion pairs, too many for pycocoevalcap's loops.

    They use sparse products instead, which must give pycocoevalcap's CIDEr for every image.
    """

    def __init__(self, references: Sequence[Sequence[str]], classes: np.ndarray) -> None:
        self._references = {at: [plain(each) for each in own] for at, own in enumerate(references)}
        self._classes, self._meteor = classes, Meteor()
        self._cider = cider = Cider(
            [[each.split() for each in own] for own in self._references.values()]
        )
        self._of_class = classes[cider.owners]

    def row(self, sentences: Sequence[str], predicted: np.ndarray) -> tuple[str, ...]:
        texts = [plain(each) for each in sentences]
        answers = {at: [text] for at, text in enumerate(texts)}
        cider, of_image = CocoCider().compute_score(self._references, answers)
        words = [text.split() for text in texts]
        own_scores = self._cider.scores(words, np.arange(len(words)))
        np.testing.assert_allclose(own_scores, of_image, atol=1e-9)

        correct = np.flatnonzero(predicted == self._classes)
        scores = self._class_scores([words[at] for at in correct])
        own = scores[np.arange(len(correct)), self._classes[correct]]
        return (
            f"{100 * cider:.1f}",
            f"{100 * self._meteor.compute_score(self._references, answers)[0]:.1f}",
            f"{100 * own.mean():.1f}",
            f"{1 + (scores > own[:, None]).sum(1).mean():.1f}",
            str(len(set(texts))),
        )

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
