"""The fixed frame around the generated words: "This is a Western Grebe because ..."."""

import re
from collections.abc import Sequence

# First words after which a caption reads as a clause.
SUBJECTS = frozenset(("this", "these", "it", "its", "the", "they", "their", "there"))
_VERBS = frozenset(("has", "is", "shows"))
_SERIAL_NUMBER = re.compile(r"\d+[._ -]+(?=[^\W\d_])")
_VOWEL_SOUND = re.compile(r"(?!eu|uni|us[aeu]|one\b)[aeiou]", re.IGNORECASE)


def readable_names(labels: Sequence[str]) -> list[str]:
    """`053.Western_Grebe` as `Western Grebe`. A number that may be part of the name stays."""
    numbers = [found[0] for label in labels if (found := _SERIAL_NUMBER.match(label))]
    if len(numbers) == len(labels) and any(each[0] == "0" or "." in each for each in numbers):
        bare = [label.removeprefix(number) for label, number in zip(labels, numbers, strict=True)]
        labels = bare if len(set(bare)) == len(bare) else labels
    return [" ".join(label.replace("_", " ").split()) or label for label in labels]


def as_text(words: Sequence[str]) -> str:
    return " ".join(words).replace(" ,", ",")


def article_for(word: str) -> str:
    return "an" if _VOWEL_SOUND.match(word) else "a"


def frame(name: str, words: Sequence[str]) -> str:
    article = article_for(name)
    if not words:
        return f"This is {article} {name}, but no box supports a phrase about it."
    lead = "" if words[0] in SUBJECTS else "it " if words[0] in _VERBS else "it shows "
    return f"This is {article} {name} because {lead}{as_text(words)}."
