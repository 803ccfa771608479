"""TesNet's stages: learn concepts, project them, anchor them, and refit the last layer."""

import torch
from torch import Tensor

from protolens.schemas.recipe import Recipe
from protolens.training.loop.validation import measure, outputs_of
from protolens.training.models.initialisation import cluster_centres, initialise_addon
from protolens.training.models.network import Network
from protolens.training.models.projection import Patch, project
from protolens.training.models.stages import Stages
from protolens.training.models.tesnet import recipes
from protolens.training.models.tesnet.head import TesNetHead
from protolens.training.models.tesnet.last_layer import LastLayerObjective, SimilarityBatches

# The last layer has few weights, so a sample of this many photos is plenty for it.
_LAST_LAYER_PHOTOS = 6000


class TesNetStages(Stages):
    RECIPES = recipes.RECIPES

    @staticmethod
    def blank_head(
        recipe: Recipe, channels: int, classes: int, weights: dict[str, Tensor]
    ) -> TesNetHead:
        return TesNetHead(recipe, channels, classes)

    def train(self) -> tuple[Network, list[Patch]]:
        head = TesNetHead(self.recipe, self.lesson.sight.channels, len(self.lesson.labels))
        if self.recipe.addon == "linear":
            self._initialise(head)
        network = self.learn(head)
        measure(self.lesson, "trained", network)
        patches = project(head, self.lesson)
        self.refit(network)
        return network, list(patches.values())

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
        head.vectors.copy_(torch.cat([cluster_centres(z.flatten(0, 1), count) for z in by_class]))
