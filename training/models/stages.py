"""What each kind of model supplies: its recipes, its head, and the stages that train it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor

from protolens.schemas.recipe import Recipe, Stage
from protolens.training.loop.lesson import Lesson
from protolens.training.models.addons import unit
from protolens.training.models.head import Head
from protolens.training.models.network import Network
from protolens.training.models.projection import Patch

# What the kinds' built-in recipes have in common.
FAST: dict[str, Any] = {
    "backbone": "vit_small_patch14_reg4_dinov2.lvd142m",
    "addon": "linear",
    "similarity": "cosine",
    "augmentation": "features",
    "feature_noise": 0.6,
    "feature_blending": 0.5,
    "feature_mixing": 0.3,
    "teacher_weight": 0.9,
    "teacher_sharpness": 50,
    "distinct_sources": True,
    "batch_size": 192,
    "least_epoch": 2000,
}
PAPER: dict[str, Any] = {
    "backbone": "resnet50.a1_in1k",
    "anchoring": Stage(epochs=0),
    "distinct_sources": False,
    "balancing": 0,
}


class Stages(ABC):
    RECIPES: ClassVar[Mapping[str, Recipe]]

    def __init__(self, lesson: Lesson) -> None:
        self.lesson, self.recipe = lesson, lesson.recipe

    @staticmethod  # noqa: B027
    def check(recipe: Recipe, classes: int) -> None:
        """Refuse, before any work, a recipe that cannot suit this many classes."""

    @staticmethod
    @abstractmethod
    def blank_head(
        recipe: Recipe, channels: int, classes: int, normal: int | None, weights: dict[str, Tensor]
    ) -> Head:
        """A head of the shape that its stored `weights` need. It adds those that a format lacks."""

    @staticmethod
    @abstractmethod
    def joined(heads: Sequence[Head], channels: Sequence[slice] | None = None) -> Head:
        """The heads as one ensemble. `channels` is each one's part of the features, if not all."""

    @abstractmethod
    def train(self) -> tuple[Network, list[Patch]]:
        """From nothing to a finished network, and the patch that each of its prototypes is."""

    @abstractmethod
    def refit(self, network: Network) -> None:
        """All that follows projection. It keeps every prototype in its column."""

    def learn(self, head: Head) -> Network:
        """The recipe's stages, in which prototypes are free vectors."""
        lesson, sight = self.lesson, self.lesson.sight
        network = Network(sight, head, len(lesson.labels)).to(sight.backbone.mean.device)
        for number, stage in enumerate(self.recipe.stages, 1):
            self.fit(f"stage {number}", stage, network)
        network.requires_grad_(False).class_centres.copy_(unit(lesson.statistics.pooled_means))
        return network

    def fit(self, title: str, stage: Stage, network: Network) -> None:
        self.lesson.fit(title, stage, network)

    def anchor(
        self, network: Network, title: str = "anchoring", stage: Stage | None = None
    ) -> None:
        """Each prototype stays its source patch while the add-on wins back what projection cost."""
        network.head.anchored = True
        self.fit(title, stage or self.recipe.anchoring, network)
        network.head.settle()
