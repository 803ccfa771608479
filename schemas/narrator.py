"""A sentence generator's settings and words, as a run and a bundle hold them."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from protolens.schemas.base import Record

# The token that comes before the first word, after the last, and as padding.
END = 0
LONGEST_SENTENCE = 40


class NarratorSettings(Record):
    """With an input or a reward switched off, it is one of the paper's variants."""

    sees_class: bool = True
    sees_image: bool = True
    sees_patches: bool = Field(default=True, description="The matched patches, with the image.")
    sees_words: bool = Field(default=True, description="The word detectors, with the image.")
    width: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat
    feature_scale: PositiveFloat = Field(
        description="Small, or hundreds of features let each photo's captions be learnt by heart."
    )
    doubt: PositiveFloat = Field(description="The power of a detector's probability that counts.")
    neighbours: NonNegativeInt = Field(
        description="Similar photos whose captions help choose a photo's targets; 0 keeps its own."
    )
    detector_steps: NonNegativeInt
    relevance_steps: NonNegativeInt
    classifier_steps: NonNegativeInt
    reward_steps: NonNegativeInt
    discriminative_weight: NonNegativeFloat
    agreement_weight: NonNegativeFloat = Field(
        description="Of a sample's CIDEr against its photo's captions. Not in the paper."
    )
    grounding: NonNegativeFloat = Field(
        description="How much the word detectors weigh in the choice of each word."
    )
    seed: int = 0


class Wording(Record):
    """`narrator/words.json` in a bundle."""

    words: list[str] = Field(description="In the order of tokens.")


class NarratorRecord(Wording):
    settings: NarratorSettings
    photos: PositiveInt = Field(description="Training photos that had a caption.")
    captions: PositiveInt
