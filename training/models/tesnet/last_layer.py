"""The last stage of TesNet: refitting the class weights on fixed similarities."""

from torch import Tensor
from torch.nn import functional

from protolens.schemas.recipe import Recipe
from protolens.training.loop.batches import Batches, own_share
from protolens.training.loop.fitting import Objective
from protolens.training.models.tesnet.head import TesNetHead


class SimilarityBatches(Batches):
    def __init__(self, recipe: Recipe, classes: Tensor, similarities: Tensor) -> None:
        super().__init__(recipe, classes)
        self._similarities = similarities

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        indices = own_share(indices)
        targets = functional.one_hot(self.classes[indices], self.class_count).float()
        return self._similarities[indices].float(), targets


class LastLayerObjective(Objective):
    def forward(self, inputs: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        assert isinstance(self.network.head, TesNetHead)
        return self.network.head.last_layer_losses(inputs, targets)
