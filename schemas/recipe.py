"""Every setting of a training run. Each kind in `training.models` holds its built-in values."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from protolens.schemas.base import Record
from protolens.schemas.reasoning import Kind, Similarity

Share = Annotated[float, Field(ge=0, le=1)]
_RETIRED = ("invariance", "source_sharpness", "locality", "self_teaching")


class Stage(Record):
    """Epochs with one set of learning rates. A part whose rate is 0 is frozen."""

    epochs: NonNegativeInt
    backbone_rate: NonNegativeFloat = 0
    last_block_rate: NonNegativeFloat = 0
    addon_rate: NonNegativeFloat = 0
    prototype_rate: NonNegativeFloat = 0
    decision_rate: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0
    # Without milestones, the rates rise and fall in one cycle.
    milestones: list[PositiveInt] | None = None
    decay: PositiveFloat = 1


class RegionSettings(Record):
    """A few regions of a photo are encoded, each alone, and prototypes match whole regions."""

    count: Annotated[int, Field(ge=1, le=4)] = 2
    # In pixels: what the backbone sees of a region, and of the photo when regions are chosen.
    # With `thrifty`, trials look for smaller ones, and for fewer blocks, that do about as well.
    thrifty: bool = True
    size: Annotated[int, Field(ge=32, le=512)] = 168
    glance_size: Annotated[int, Field(ge=32, le=512)] = 112
    # The largest side of a region, as a share of the photo's. Left out, validation chooses.
    box: Annotated[float, Field(ge=0.1, le=1)] | None = None
    # The accuracy that may be lost to the whole-photo probe before more photos get the wide look.
    tolerance: Share
    # The share of labels that may change for stopping before a further look.
    haste: Share = 0.005
    # The shares of training photos that come with only their first region, and with the wide look.
    first_only_share: Share = 0.15
    wide_share: Share = 0.3

    @property
    def may_widen(self) -> bool:
        return self.box in (None, 1)


class TesNetSettings(Record):
    concepts_per_class: PositiveInt
    own_weight: PositiveFloat
    other_weight: float
    compactness: NonNegativeFloat
    separation: NonNegativeFloat
    orthonormality: NonNegativeFloat
    subspace: NonNegativeFloat
    # Its cost grows with the square of the classes, so a step may estimate it from 32 of them.
    sampled_subspace: bool = True
    sparsity: NonNegativeFloat
    last_layer: Stage


class Growth(Record):
    """A leaf that other classes stray into asks about those classes too."""

    # The most questions that a leaf gains before projection, and after anchoring.
    levels: tuple[NonNegativeInt, NonNegativeInt]
    # In place of `feature_noise`: only hard photos go astray.
    noise: NonNegativeFloat
    # In errors: what one more step costs each photo that takes it, and a question each class.
    step_cost: NonNegativeFloat
    question_cost: NonNegativeFloat
    # What follows the first growth, and the second.
    training: Stage
    tuning: Stage


class TreeSettings(Record):
    # A random full tree of this height. Without one, a hierarchy of the classes' clusters.
    height: Annotated[int, Field(ge=1, le=14)] | None = None
    clusters_per_class: PositiveInt = 1
    # Pruning keeps at most this many leaves beyond one for each class, as a share of the classes.
    spare_leaves: NonNegativeFloat | None = None
    # A question asks "like any of these?" of at most this many patches.
    patches_per_question: Annotated[int, Field(ge=1, le=8)] = 1
    steepness: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    pull: NonNegativeFloat = 0
    growth: Growth | None = None


class Recipe(Record):
    kind: Kind
    seed: NonNegativeInt = 0
    # Heads that share the frozen backbone's pass, and decide together.
    members: Annotated[int, Field(ge=1, le=16)] = 1
    backbone: str
    pretrained: bool = True
    # Of the whole photo. With `regions`, only the probe and the chooser's teacher see that.
    image_size: Annotated[int, Field(ge=32, le=1024)] = 224
    # Format 1's default blurred the backbone's input by one pixel.
    smoothing: bool = False
    regions: RegionSettings | None = None
    window: Literal[1, 3, 5] = 1
    # Without regions: a box holds the best cell, or else the map from its 95th percentile up.
    percentile_boxes: bool = False
    # Stored runs can have "residual" or "vocabulary", which are no longer trained.
    addon: Literal["linear", "sigmoid", "two-layer-sigmoid", "residual", "vocabulary"]
    # Of a latent vector. Left out, it is two thirds of the backbone's width, from 256 to 512.
    dimensions: PositiveInt | None = None
    similarity: Similarity
    # "features" perturbs a frozen backbone's cached features; the others are the papers' own.
    augmentation: Literal["features", "tesnet", "prototree"]
    feature_noise: NonNegativeFloat = 0
    # How far a photo's features move toward another of its class, and at most toward a near class.
    feature_blending: Share = 0
    feature_mixing: Share = 0
    teacher_weight: Share = 0
    teacher_sharpness: PositiveFloat = 25
    # Adam's weight decay goes through the gradient, and AdamW's does not.
    optimiser: Literal["adamw", "adam"] = "adamw"
    # At 0 every photo is seen equally often, and at 1 every class. Halfway, a rare class is helped
    # without drowning the common ones.
    balancing: Share = 0.5
    batch_size: PositiveInt
    views_per_epoch: PositiveInt = 1
    # A small data set is repeated until an epoch has this many images.
    least_epoch: NonNegativeInt = 0
    stages: list[Stage] = Field(min_length=1)
    # After projection: each prototype stays its source patch while the add-on trains on. With a
    # `prototype_rate`, it moves onto that patch during the first half of the stage.
    anchoring: Stage
    # Without regions, prototypes come from this share of a photo's cells, the most salient.
    source_share: Annotated[float, Field(gt=0, le=1)] = 1
    distinct_sources: bool
    tesnet: TesNetSettings | None = None
    tree: TreeSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_retired_settings(cls, fields: Any) -> Any:
        """They weighed losses that no longer exist, and have no bearing on a trained model."""
        if not isinstance(fields, dict):
            return fields
        return {
            name: cls._without_retired_settings(value)  # type: ignore[operator]
            for name, value in fields.items()
            if name not in _RETIRED
        }

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        tuned = [stage.backbone_rate or stage.last_block_rate for stage in self.stages]
        hierarchy = self.tree is not None and self.tree.height is None
        cached = "sigmoid" not in self.addon or hierarchy or self.teacher_weight
        sealed = self.frozen and self.addon == "linear" and self.similarity == "cosine"
        rules = {
            "`tesnet` or `tree` must be given to match `kind`": (self.tesnet is not None)
            == (self.kind == "tesnet")
            == (self.tree is None),
            "a backbone that trains needs photo augmentation": not (self.frozen and any(tuned)),
            "members share a frozen backbone. With this recipe, train runs with different seeds "
            "and export them together": self.frozen or self.members == 1,
            "anchoring cannot train the backbone": not (
                self.anchoring.backbone_rate or self.anchoring.last_block_rate
            ),
            'this add-on, hierarchy or teacher needs augmentation "features"': self.frozen
            or not cached,
            "regions need the linear add-on, cosines and cached features": sealed
            or self.regions is None,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(broken[0])
        return self

    def latent_width(self, channels: int) -> int:
        """`channels` is what the head is given, which for a region is twice the backbone's."""
        width = channels // 2 if self.regions else channels
        return self.dimensions or min(max(2 * width // 3, 256), 512)

    @property
    def frozen(self) -> bool:
        return self.augmentation == "features"
