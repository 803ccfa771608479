"""A sentence generator's settings and words, as a run and a bundle hold them."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from protolens.schemas.base import Record

# The token that comes before the first word, after the last, and as padding.
END = 0
LONGEST_SENTENCE = 40

# A trait and a part, such as ("red", "crown"). (ANY, "crown") says only that there is a crown.
Claim = tuple[str, str]
ANY = WHOLE_THING = ""


class NarratorSettings(Record):
    """With an input or a reward switched off, it is one of the paper's variants."""

    sees_class: bool = True
    sees_image: bool = True
    sees_patches: bool = Field(default=True, description="The matched patches, with the image.")
    sees_words: bool = Field(default=True, description="The word detectors, with the image.")
    averaged_classes: bool = Field(
        default=False, description="The paper's fixed class embedding, in place of a learnt one."
    )
    claims: NonNegativeInt = Field(
        default=0, description="How many a region is judged on. With 0, no phrase is grounded."
    )
    parts: NonNegativeInt = Field(default=0, description="How many those claims are about.")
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


class Lexicon(Record):
    """What the captions' words are for."""

    wholes: list[str] = Field(description='Names of the whole thing, such as "bird".')
    parts: list[str]
    claims: list[Claim] = Field(description="In the order of the columns of `support`.")


class Wording(Record):
    """`narrator/words.json` in a bundle."""

    words: list[str] = Field(description="In the order of tokens.")
    lexicon: Lexicon | None = Field(default=None, description="Null if phrases are not grounded.")


class NarratorRecord(Wording):
    settings: NarratorSettings
    photos: PositiveInt = Field(description="Training photos that had a caption.")
    captions: PositiveInt
