"""A sentence generator's settings and words, as a run and a bundle hold them."""

from schemas.base import Record


class NarratorRecord(Record):
    words: list[str]
