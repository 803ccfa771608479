"""Writing a sentence again from its first unsupported word, which reads better than cutting it."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from protolens.runtime.grounding import Grounded, Grounder
from protolens.schemas.narrator import LONGEST_SENTENCE

# Words that may not stand at these places of the sentence.
type Bans = list[tuple[int, str]]
# Taken from a banned word's logit. The rules of the generator's own weigh more.
_BAN = 50.0
_TRIES = 8


def banned(hints: np.ndarray, bans: Bans, words: Sequence[str]) -> np.ndarray:
    """[T, 1, V]: one photo's `hints` [1, V] at each place of its sentence."""
    each = np.tile(hints, (LONGEST_SENTENCE + 1, 1, 1))
    for place, word in bans:
        each[place, 0, words.index(word)] = -_BAN
    return each


def supported_sentence(
    write: Callable[[Bans], list[str]],
    grounder: Grounder,
    support: np.ndarray,
    shown: Collection[int],
) -> Grounded:
    """The first that is supported throughout, or else the one of which most is left."""
    bans: Bans = []
    attempts = []
    for _ in range(_TRIES):
        words = write(bans)
        attempts.append(grounder.ground(words, support, shown))
        if (place := grounder.first_fault(words, support, shown)) is None:
            if len(attempts[-1].phrases) >= len(attempts[0].phrases):
                return attempts[-1]
            break
        # No other word could stand there, so the one before it has to go.
        while place and (place, words[place]) in bans:
            place -= 1
        bans = [*(ban for ban in bans if ban[0] <= place), (place, words[place])]
    return max(attempts, key=lambda each: len(each.phrases))
