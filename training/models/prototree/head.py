"""The tree: soft for training, greedy once exported."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.reasoning import Leaf, Node, Tree
from protolens.schemas.recipe import Recipe
from protolens.training.loop.device import full_precision, sum_over_ranks
from protolens.training.models.addons import Vocabulary
from protolens.training.models.head import Head
from protolens.training.models.prototree import shape
from protolens.training.models.similarity import max_over_cells, similarity_maps

# How much sharper than the words' own prediction the tree's self-taught target is.
_SELF_SHARPNESS = 2.0


class TreeHead(Head):
    child_ids: Tensor  # [nodes, 2]
    turns: Tensor  # [leaves, nodes]
    counts: Tensor  # [leaves, K]: the paper's c, soft counts that are used as logits
    steepness: Tensor

    def __init__(
        self, recipe: Recipe, channels: int, classes: int, children: Tensor, words: int = 0
    ) -> None:
        assert recipe.tree is not None
        self.settings = recipe.tree
        super().__init__(recipe, channels, len(children), words)
        nn.init.normal_(self.vectors, 0.5, 0.1)
        self.thresholds = nn.Parameter(torch.full((len(children),), 0.5))
        self.register_buffer("child_ids", children)
        self.register_buffer("turns", shape.turns(children), persistent=False)
        self.register_buffer("counts", torch.zeros(len(children) + 1, classes))
        self.register_buffer("steepness", torch.tensor(float(self.settings.steepness[0])))

    def log_reach(self, similarities: Tensor) -> Tensor:
        """log pi [N, leaves]: the chance of reaching each leaf."""
        if self.similarity == "distance":
            chance = similarities.clamp(1e-30, 1 - 1e-7)
            present, absent = chance.log(), torch.log1p(-chance)
        else:
            logits = self.steepness * (similarities - self.thresholds)
            present, absent = functional.logsigmoid(logits), functional.logsigmoid(-logits)
        return present @ self.turns.clamp(min=0).T + absent @ (-self.turns).clamp(min=0).T

    def class_scores(self, similarities: Tensor) -> Tensor:
        """log of the sum over leaves of pi x softmax(c)."""
        reach = self.log_reach(similarities).double().exp()
        return (reach @ self.counts.double().softmax(1) + 1e-300).log().float()

    def decide(self, similarities: Tensor) -> dict[str, Tensor]:
        """The greedy leaf is the only one with whose every turn the answers agree."""
        answers = (similarities > self.thresholds).float() * 2 - 1
        leaf = (answers @ self.turns.T - self.turns.abs().sum(1)).argmax(1)
        return {
            "label": self.leaf_classes()[leaf],
            "leaf": leaf + len(self.child_ids),
            "path": self.turns.int()[leaf],
        }

    def max_path_labels(self, similarities: Tensor) -> Tensor:
        return self.leaf_classes()[self.log_reach(similarities).argmax(1)]

    def leaf_classes(self) -> Tensor:
        return self.counts.argmax(1)

    def losses(self, cells: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        terms = {}
        if isinstance(self.addon, Vocabulary):
            latent, logits = self.addon.with_logits(cells)
            words = max_over_cells(logits)[:, :-1]
            owners = self.addon.word_classes.expand_as(words)
            scores = targets.scatter_reduce(1, owners, words, "amax", include_self=False)
            terms["words"] = functional.cross_entropy(scores, targets)
            taught = (_SELF_SHARPNESS * scores.detach()).softmax(1)
            targets = targets.lerp(taught, self.settings.self_teaching)
        else:
            latent = self.addon(cells)
        similarities = max_over_cells(similarity_maps(self.similarity, latent, self.prototypes()))
        if self.anchored:
            first, last = self.settings.steepness
            self.steepness.fill_(first + (last - first) * done)
        with full_precision(cells):
            log_prediction = self.class_scores(similarities)
            terms["identification"] = -(targets * log_prediction).sum(1).mean()
            self._gain, visits = self._shares(
                similarities.detach(), log_prediction.detach(), targets
            )
            needed = visits @ self.turns.clamp(min=0)
            terms["pull"] = self.settings.pull * ((1 - similarities) * needed).sum(1).mean()
        return terms

    def _shares(
        self, similarities: Tensor, log_prediction: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """pi x softmax(c) x y / y^, summed over images [leaves, K] and over classes [N, leaves]."""
        with torch.no_grad():
            reach, own = (
                self.log_reach(similarities).double().exp(),
                self.counts.double().softmax(1),
            )
            surprise = targets / log_prediction.double().exp()
            return (own * (reach.T @ surprise)).float(), (reach * (surprise @ own.T)).float()

    def start_epoch(self, steps: int) -> None:
        self._fading = self.counts / steps

    def after_step(self) -> None:
        """The derivative-free update. Once the tree is pruned and anchored, its leaves stay."""
        if not self.anchored:
            self.counts.sub_(self._fading).clamp_(min=0).add_(sum_over_ranks(self._gain))

    def source_classes(self) -> Tensor:
        """The classes below a node: on its present side in a hierarchy, else on either."""
        below = self.turns > 0 if self.settings.height is None else self.turns != 0
        leaves = functional.one_hot(self.leaf_classes(), self.counts.shape[1]).float()
        return leaves.T @ below.float() > 0

    def decision_parameters(self) -> list[nn.Parameter]:
        return [] if self.similarity == "distance" else [self.thresholds]

    def decision_record(self, labels: Sequence[str], ids: Sequence[int]) -> Tree:
        rows = zip(ids, self.thresholds.tolist(), self.child_ids.tolist(), strict=True)
        classes = enumerate(self.leaf_classes().tolist(), len(ids))
        return Tree(
            nodes=[
                Node(id=index, prototype=id_, threshold=threshold, present=present, absent=absent)
                for index, (id_, threshold, (present, absent)) in enumerate(rows)
            ],
            leaves=[Leaf(id=index, label=labels[label]) for index, label in classes],
        )
