"""TesNet's stages: learn concepts, project them, anchor them, and refit the last layer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.schemas.recipe import Recipe
from protolens.training.loop.validation import measure, outputs_of
from protolens.training.models.head import Head
from protolens.training.models.initialisation import cluster_centres, initialise_addon
from protolens.training.models.network import Network
from protolens.training.models.projection import Patch, keep_earlier_patches, project
from protolens.training.models.stages import Stages
from protolens.training.models.tesnet import recipes
from protolens.training.models.tesnet.ensemble import SumHead
from protolens.training.models.tesnet.head import TesNetHead
from protolens.training.models.tesnet.last_layer import LastLayerObjective, SimilarityBatches

# The last layer has few weights, so a sample of this many photos is plenty for it.
_LAST_LAYER_PHOTOS = 6000


class TesNetStages(Stages):
    RECIPES = recipes.RECIPES

    @staticmethod
    def blank_head(
        recipe: Recipe, channels: int, classes: int, normal: int | None, weights: dict[str, Tensor]
    ) -> TesNetHead:
        return TesNetHead(recipe, channels, classes, normal)

    @staticmethod
    def joined(heads: Sequence[Head], channels: Sequence[slice] | None = None) -> SumHead:
        return SumHead(heads, channels)

    def train(self) -> tuple[Network, list[Patch]]:
        lesson = self.lesson
        head = TesNetHead(self.recipe, lesson.sight.channels, len(lesson.labels), lesson.normal)
        if self.recipe.addon == "linear":
            self._initialise(head)
        network = self.learn(head)
        measure(lesson, "trained", network)
        patches = keep_earlier_patches(head, list(project(head, lesson).values()), lesson)
        self.refit(network)
        return network, patches

    def refit(self, network: Network) -> None:
        head = network.head
        assert isinstance(head, TesNetHead)
        lesson, sample = self.lesson, self.lesson.sample(_LAST_LAYER_PHOTOS)
        self.anchor(network)
        measure(lesson, "projected", network)
        similarities = outputs_of(network, lesson.store, sample)["similarities"].cpu()
        batches = SimilarityBatches(self.recipe, lesson.classes_of(sample), similarities)
        objective = LastLayerObjective(network)
        lesson.fitter.fit("last layer", head.settings.last_layer, objective, batches)
        measure(lesson, "last layer", network)

    @torch.no_grad()
    def _initialise(self, head: TesNetHead) -> None:
        """Each class's concepts start as the centres of clusters of its regions."""
        statistics, count = self.lesson.statistics, head.settings.concepts_per_class
        by_class = initialise_addon(head, statistics).split(statistics.classes.bincount().tolist())
        owners = (z.flatten(0, 1) for label, z in enumerate(by_class) if label != head.normal)
        if self.lesson.member:
            # An ensemble gains only from members that have other patches.
            owners = (z[torch.randperm(len(z))[: (len(z) + 1) // 2]] for z in owners)
        head.vectors.copy_(torch.cat([cluster_centres(z, count) for z in owners]))
