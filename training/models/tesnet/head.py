"""Class-owned concepts and a last layer without bias."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.reasoning import Concepts, Term
from protolens.schemas.recipe import Recipe
from protolens.training.models.addons import unit
from protolens.training.models.head import Head
from protolens.training.models.similarity import max_over_cells, similarity_maps
from protolens.training.models.tesnet import losses

# The paper's weights are for 200 classes; its sums grow with the classes and with their pairs.
_PAPER_CLASSES = 200
_SUBSPACE_CLASSES = 32


class ByScores(Head):
    """The label is the class with the highest score."""

    def decide(self, similarities: Tensor) -> dict[str, Tensor]:
        scores = self.class_scores(similarities)
        return {"label": scores.argmax(1), "scores": scores}

    def sureness(self, similarities: Tensor) -> Tensor:
        best = self.class_scores(similarities).topk(2).values
        return best[:, 0] - best[:, 1]


class TesNetHead(ByScores):
    owned: Tensor  # [K, P]

    def __init__(
        self, recipe: Recipe, channels: int, classes: int, normal: int | None = None
    ) -> None:
        assert recipe.tesnet is not None
        self.settings = settings = recipe.tesnet
        owners = [label for label in range(classes) if label != normal]
        super().__init__(recipe, channels, len(owners) * settings.concepts_per_class)
        self.normal = normal
        owned = (
            torch.eye(classes).bool()[:, owners].repeat_interleave(settings.concepts_per_class, 1)
        )
        self.register_buffer("owned", owned, persistent=False)
        self.weights = nn.Parameter(torch.where(owned, settings.own_weight, settings.other_weight))

    @property
    def own_terms_only(self) -> bool:
        return self.settings.other_weight == 0

    def class_scores(self, similarities: Tensor) -> Tensor:
        if not self.own_terms_only:
            return (similarities[:, None] * self.weights).sum(2)
        terms = similarities * (self.weights * self.owned).sum(0)
        return self._by_class(terms, 0).sum(2)

    def _by_class(self, values: Tensor, for_normal: float) -> Tensor:
        """[N, P] to [N, K, M]."""
        values = values.unflatten(1, (-1, self.settings.concepts_per_class))
        if (at := self.normal) is None:
            return values
        filling = torch.full_like(values[:, :1], for_normal)
        return torch.cat([values[:, :at], filling, values[:, at:]], 1)

    def losses(self, cells: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        latent, prototypes = self.embed(cells)
        similarities = cosines = max_over_cells(
            similarity_maps(self.similarity, latent, prototypes)
        )
        if self.similarity != "cosine":
            cosines = max_over_cells(similarity_maps("cosine", latent, prototypes))
        settings, classes, cosines = self.settings, targets.argmax(1), self._by_class(cosines, -1)
        count = len(bases := unit(prototypes).unflatten(0, (-1, settings.concepts_per_class)))
        sampled = settings.sampled_subspace and count > _SUBSPACE_CLASSES
        some = bases[torch.randperm(count)[:_SUBSPACE_CLASSES]] if sampled else bases
        pairs = _PAPER_CLASSES * (_PAPER_CLASSES - 1) / max(len(some) * (len(some) - 1), 1)
        return {
            **self.last_layer_losses(similarities, targets),
            "compactness": settings.compactness * losses.compactness(cosines, classes),
            "separation": settings.separation * losses.separation(cosines, classes),
            "orthonormality": settings.orthonormality
            * _PAPER_CLASSES
            / count
            * losses.orthonormality(bases),
            "subspace": -settings.subspace * pairs * losses.subspace_distance(some),
        }

    def last_layer_losses(self, similarities: Tensor, targets: Tensor) -> dict[str, Tensor]:
        terms = {
            "identification": functional.cross_entropy(self.class_scores(similarities), targets)
        }
        if not self.own_terms_only:
            terms["sparsity"] = self.settings.sparsity * losses.off_class_weight(
                self.weights, self.owned
            )
        return terms

    def after_step(self) -> None:
        if self.vectors.requires_grad:
            self.vectors.copy_(unit(self.vectors))
        if self.weights.requires_grad and self.own_terms_only:
            # A class's own concept may only speak for it.
            self.weights.clamp_(min=0.01).mul_(self.owned)

    def source_classes(self) -> Tensor:
        return self.owned

    def decision_parameters(self) -> list[nn.Parameter]:
        return [self.weights]

    def decision_record(self, labels: Sequence[str], ids: Sequence[int]) -> Concepts:
        return Concepts(
            terms=[
                [
                    Term(prototype=id_, weight=weight)
                    for id_, weight in zip(ids, row, strict=True)
                    if weight
                ]
                for row in self.weights.tolist()
            ]
        )
