"""From captions to tokens."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.runtime.phrasing import SUBJECTS
from protolens.schemas.narrator import END, LONGEST_SENTENCE

UNKNOWN = 1
_MOST_WORDS = 500
# A word, a pair of words or a claim is kept only if this many photos' captions have it, so that
# a bundle cannot give away what was written of one photo alone.
LEAST_PHOTOS = 3
_PAUSES = ",.;:!?"


def split_words(caption: str) -> list[str]:
    """In lower case. Each pause within the caption becomes a comma, and other marks go."""
    text = unicodedata.normalize("NFC", caption).lower().replace("\u2019", "'")
    # `\w` would cut words at the vowel signs of scripts such as Devanagari.
    text = "".join(
        each if unicodedata.category(each)[0] in "LMN" or each in f"'-{_PAUSES}" else " "
        for each in text
    )
    text = re.sub(rf"(?<!\d)[{_PAUSES}]|[{_PAUSES}](?!\d)", " , ", text)
    words: list[str] = []
    for word in filter(None, (each.strip("'-") for each in text.split())):
        if word != "," or (words and words[-1] != ","):
            words.append(word)
    if len(words) > LONGEST_SENTENCE:
        words = words[: LONGEST_SENTENCE + 1]
        pauses = [index for index, word in enumerate(words) if word == ","]
        words = words[: max(pauses, default=LONGEST_SENTENCE)]
    return words[:-1] if words[-1:] == [","] else words


def choose_words(of_photo: Sequence[Sequence[Sequence[str]]]) -> list[str]:
    """The two special tokens, then the commonest words first."""
    counts = Counter(word for own in of_photo for caption in own for word in caption)
    photos = Counter(word for own in of_photo for word in set().union(*own))
    shared = [word for word, _ in counts.most_common() if photos[word] >= LEAST_PHOTOS]
    return ["<end>", "<unknown>", *shared[: _MOST_WORDS - 2]]


def encode(captions: Sequence[Sequence[str]], words: Sequence[str]) -> Tensor:
    """[S, T], each row with at least one END."""
    token = {word: index for index, word in enumerate(words)}
    width = max(map(len, captions)) + 1
    return torch.tensor(
        [
            [token.get(word, UNKNOWN) for word in caption] + [END] * (width - len(caption))
            for caption in captions
        ]
    )


def spelt(tokens: Tensor, words: Sequence[str]) -> list[list[str]]:
    """The words of each row of `tokens` [S, T]."""
    return [[words[token] for token in row if token != END] for row in tokens.tolist()]


def lengths(tokens: Tensor) -> Tensor:
    """[S]: the words of each row, without its END."""
    return (tokens != END).sum(1)


def trimmed(tokens: Tensor) -> Tensor:
    return tokens[:, : int(lengths(tokens).max()) + 1]


def previous_tokens(tokens: Tensor) -> Tensor:
    return torch.cat([torch.full_like(tokens[:, :1], END), tokens[:, :-1]], 1)


def word_pairs(tokens: Tensor, owners: Tensor, words: Sequence[str]) -> Tensor:
    """[V, V]: whether a token may follow another, as it does in the captions of several photos."""
    size = len(words)
    uses = ((owners[:, None] * size + previous_tokens(tokens)) * size + tokens).unique()
    follows = (uses % size**2).bincount(minlength=size**2).view(size, size) >= LEAST_PHOTOS
    follows[END, END] = follows[:, UNKNOWN] = False
    # "Because" needs a clause, so start as one if the captions often do.
    subjects = torch.tensor([word in SUBJECTS for word in words])
    if subjects[tokens[:, 0]].float().mean() >= 1 / 3:
        follows[END] &= subjects
    return follows
