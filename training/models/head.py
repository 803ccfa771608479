"""What both kinds share: an add-on, prototypes, and the best match of each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from protolens.schemas.reasoning import Decision
from protolens.schemas.recipe import Recipe
from protolens.training.models.addons import create_addon, unit
from protolens.training.models.similarity import best_matches, similarity_maps


class Matches(NamedTuple):
    latent: Tensor  # [N, U, D]
    maps: Tensor  # [N, U, P]
    similarities: Tensor  # [N, P]
    cells: Tensor  # [N, P]


class Head(nn.Module, ABC):
    sources: Tensor  # [P, C]: the backbone's feature of each prototype's patch, once projected

    # The class that means "nothing found", which has no prototypes.
    normal: int | None = None

    def __init__(self, recipe: Recipe, channels: int, prototypes: int, words: int = 0) -> None:
        super().__init__()
        self.similarity = recipe.similarity
        self.addon = create_addon(recipe, channels, words)
        self.vectors = nn.Parameter(torch.rand(prototypes, recipe.latent_width(channels)))
        self.register_buffer("sources", torch.zeros(prototypes, channels))
        # While anchored, a prototype is the add-on's output for its patch, whatever that learns.
        self.anchored = False
        # The share of an anchored prototype that is still its free vector, and how far apart the
        # two lay in the last step.
        self.leeway, self.gap = 0.0, torch.zeros(())

    def __len__(self) -> int:
        """The number of prototypes."""
        return len(self.vectors)

    @torch.no_grad()
    def settle(self) -> None:
        """Make each prototype its source patch, as the add-on now sees it."""
        self.vectors.copy_(self.addon(self.sources))
        self.anchored, self.leeway, self.gap = False, 0.0, torch.zeros(())

    def embed(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Latent cells [N, U, D] and prototypes [P, D], in one call of the add-on."""
        if not self.anchored:
            return self.addon(cells), self.vectors
        both = self.addon(torch.cat([cells.flatten(0, 1), self.sources.to(cells.dtype)]))
        latent, prototypes = both.split([cells.shape[:2].numel(), len(self.sources)])
        if self.leeway:
            self.gap = 1 - (unit(prototypes.float()) * unit(self.vectors)).sum(1).mean()
            prototypes = prototypes.float().lerp(unit(self.vectors), self.leeway)
        return latent.unflatten(0, cells.shape[:2]), prototypes

    def match(self, cells: Tensor) -> Matches:
        """For window-averaged cells [N, U, C]."""
        latent, prototypes = self.embed(cells)
        maps = similarity_maps(self.similarity, latent, prototypes)
        return Matches(latent, maps, *best_matches(self.similarity, latent, prototypes, maps))

    def cosine_to(self, column: int, feature: Tensor) -> float:
        """Of a prototype, and what the add-on makes of a patch's `feature` [C]."""
        return float(unit(self.addon(feature)) @ unit(self.vectors[column]))

    @abstractmethod
    def decide(self, similarities: Tensor) -> dict[str, Tensor]:
        """The exported decision: `label` [N], and the outputs that explain it."""

    @abstractmethod
    def sureness(self, similarities: Tensor) -> Tensor:
        """[N]: low where the decision is a close call."""

    @abstractmethod
    def class_scores(self, similarities: Tensor) -> Tensor:
        """Differentiable scores [N, K]: TesNet's logits, or the soft tree's log-probabilities."""

    @abstractmethod
    def losses(self, cells: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        """Weighted loss terms for targets [N, K], with the share `done` of the stage behind."""

    @abstractmethod
    def source_classes(self) -> Tensor:
        """[K, P]: whether a prototype may be a patch of a class's photos."""

    @abstractmethod
    def decision_parameters(self) -> list[nn.Parameter]:
        """What a stage's `decision_rate` trains."""

    @abstractmethod
    def decision_record(self, labels: Sequence[str], ids: Sequence[int]) -> Decision:
        """The decision as the sidecar holds it, given each column's prototype id."""

    def start_epoch(self, steps: int) -> None:
        """Called before each epoch."""

    def after_step(self) -> None:
        """Called after each optimiser step, without gradient."""
