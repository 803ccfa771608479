"""A sentence generator's settings and words, as a run and a bundle hold them."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from schemas.base import Record

# The token that comes before the first word, after the last, and as padding.
END = 0
LONGEST_SENTENCE = 40


class NarratorSettings(Record):
    """With an input or the discriminative stage switched off, it is one of the paper's variants."""

    sees_class: bool = True
    sees_image: bool = True
    sees_patches: bool = Field(default=True, description="The matched patches, with the image.")
    sees_words: bool = Field(default=True, description="The word detectors, with the image.")
    width: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat
    consensus: NonNegativeFloat = Field(
        description="A caption is drawn by this power of its agreement with its photo's others."
    )
    detector_steps: NonNegativeInt
    relevance_steps: NonNegativeInt
    classifier_steps: NonNegativeInt
    discriminative_steps: NonNegativeInt
    discriminative_weight: NonNegativeFloat
    seed: int = 0


class Wording(Record):
    """`narrator/words.json` in a bundle."""

    words: list[str] = Field(description="In the order of tokens.")


class NarratorRecord(Wording):
    settings: NarratorSettings
    photos: PositiveInt = Field(description="Training photos that had a caption.")
    captions: PositiveInt
