"""Every setting of a training run. `training.recipes` holds the built-in values."""

from typing import Annotated, Literal, Self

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
    size: Annotated[int, Field(ge=32, le=512)] = 168
    glance_size: Annotated[int, Field(ge=32, le=512)] = 112
    # The largest side of a region, as a share of the photo's. Left out, validation chooses.
    box: Annotated[float, Field(ge=0.1, le=1)] | None = None
    # The accuracy that small regions may cost against the whole-photo probe.
    tolerance: Share = 0.015


class TesNetSettings(Record):
    concepts_per_class: PositiveInt
    own_weight: PositiveFloat
    other_weight: float
    compactness: NonNegativeFloat
    separation: NonNegativeFloat
    orthonormality: NonNegativeFloat
    subspace: NonNegativeFloat
    sparsity: NonNegativeFloat
    locality: NonNegativeFloat = 0
    last_layer: Stage


class TreeSettings(Record):
    # A random full tree of this height. Without one, a hierarchy of the classes' clusters.
    height: Annotated[int, Field(ge=1, le=14)] | None = None
    clusters_per_class: PositiveInt = 1
    # Pruning keeps at most this many leaves beyond one for each class, as a share of the classes.
    spare_leaves: NonNegativeFloat | None = None
    steepness: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    pull: NonNegativeFloat = 0
    self_teaching: Share = 0


class Recipe(Record):
    kind: Kind
    seed: NonNegativeInt = 0
    backbone: str
    pretrained: bool = True
    image_size: Annotated[int, Field(ge=32, le=1024)] = 224
    # Blur the backbone's input by one pixel, so that sensor noise moves matches less.
    smoothing: bool = False
    regions: RegionSettings | None = None
    window: Literal[1, 3, 5] = 1
    addon: Literal["residual", "vocabulary", "sigmoid", "two-layer-sigmoid"]
    # Of a latent vector. Left out, it is two thirds of the backbone's width, from 256 to 512.
    dimensions: PositiveInt | None = None
    similarity: Similarity
    # "features" perturbs a frozen backbone's cached features; the others are the papers' own.
    augmentation: Literal["features", "tesnet", "prototree"]
    feature_noise: NonNegativeFloat = 0
    feature_mixing: Share = 0
    invariance: NonNegativeFloat = 0
    teacher_weight: Share = 0
    teacher_sharpness: PositiveFloat = 25
    batch_size: PositiveInt
    views_per_epoch: PositiveInt = 1
    # A small data set is repeated until an epoch has this many images.
    least_epoch: NonNegativeInt = 0
    stages: list[Stage] = Field(min_length=1)
    # After projection: each prototype stays its source patch while the add-on trains on.
    anchoring: Stage
    # Prototypes come from this share of a photo's cells, those that tell its class best.
    source_share: Annotated[float, Field(gt=0, le=1)]
    # How much projection prefers a patch that matches one clear place in its class's other photos.
    source_sharpness: NonNegativeFloat = 0
    distinct_sources: bool
    tesnet: TesNetSettings | None = None
    tree: TreeSettings | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        tuned = [stage.backbone_rate or stage.last_block_rate for stage in self.stages]
        hierarchy = self.tree is not None and self.tree.height is None
        cached = self.addon in ("residual", "vocabulary") or hierarchy or self.teacher_weight
        rules = {
            "`tesnet` or `tree` must be given to match `kind`": (self.tesnet is not None)
            == (self.kind == "tesnet")
            == (self.tree is None),
            "a backbone that trains needs photo augmentation": not (self.frozen and any(tuned)),
            "anchoring cannot train the backbone": not (
                self.anchoring.backbone_rate or self.anchoring.last_block_rate
            ),
            'this add-on, hierarchy or teacher needs augmentation "features"': self.frozen
            or not cached,
            "a hierarchy and the vocabulary add-on go together": hierarchy
            == (self.addon == "vocabulary"),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError(broken[0])
        return self

    def latent_width(self, channels: int) -> int:
        return self.dimensions or min(max(2 * channels // 3, 256), 512)

    @property
    def frozen(self) -> bool:
        return self.augmentation == "features"
