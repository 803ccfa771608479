"""The tree: soft for training, greedy once exported."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.reasoning import Leaf, Node, Tree
from protolens.schemas.recipe import Recipe
from protolens.training.loop.device import full_precision, sum_over_ranks
from protolens.training.models.head import Head
from protolens.training.models.prototree import shape
from protolens.training.models.similarity import max_over_cells, similarity_maps


class TreeHead(Head):
    def __init__(
        self,
        recipe: Recipe,
        channels: int,
        classes: int,
        children: Tensor,
        sizes: Tensor | None = None,
        words: int = 0,
    ) -> None:
        """`sizes` [nodes] counts each question's prototypes, which lie side by side."""
        assert recipe.tree is not None
        self.settings = recipe.tree
        sizes = torch.ones(len(children), dtype=torch.long) if sizes is None else sizes
        super().__init__(recipe, channels, int(sizes.sum()), words)
        nn.init.normal_(self.vectors, 0.5, 0.1)
        self.thresholds = nn.Parameter(torch.full((len(children),), 0.5))
        # [leaves, K]: the paper's c, soft counts that are used as logits.
        self.counts: Tensor = nn.Buffer(torch.zeros(len(children) + 1, classes))
        self.steepness = nn.Buffer(torch.tensor(float(self.settings.steepness[0])))
        self._take_shape(children, sizes)

    def closest(self, similarities: Tensor) -> Tensor:
        """[N, P] to [N, nodes]: the similarity of each question's closest prototype."""
        if not similarities.requires_grad:
            return similarities[:, self.questions].amax(2)
        # The gradient of one gather is far cheaper than that of the maximum.
        slots = similarities.detach()[:, self.questions].argmax(2)
        return similarities.gather(1, self.questions[:, 0] + slots)

    def log_reach(self, similarities: Tensor) -> Tensor:
        """log pi [N, leaves]: the chance of reaching each leaf."""
        closest = self.closest(similarities)
        if self.similarity == "distance":
            chance = closest.clamp(1e-30, 1 - 1e-7)
            present, absent = chance.log(), torch.log1p(-chance)
        else:
            logits = self.steepness * (closest - self.thresholds)
            present, absent = functional.logsigmoid(logits), functional.logsigmoid(-logits)
        return present @ self.turns.clamp(min=0).T + absent @ (-self.turns).clamp(min=0).T

    def class_scores(self, similarities: Tensor) -> Tensor:
        """log of the sum over leaves of pi x softmax(c)."""
        reach = self.log_reach(similarities).double().exp()
        return (reach @ self._distributions() + 1e-300).log().float()

    def decide(self, similarities: Tensor) -> dict[str, Tensor]:
        leaf = self._greedy_leaf(self.closest(similarities))
        return {
            "label": self.leaf_classes()[leaf],
            "leaf": leaf + len(self.child_ids),
            "path": self.turns.int()[leaf],
        }

    def sureness(self, similarities: Tensor) -> Tensor:
        """log pi of the greedy leaf."""
        closest = self.closest(similarities)
        calls = (self.steepness * (closest - self.thresholds).abs()).sigmoid().log()
        return (calls * self.turns[self._greedy_leaf(closest)].abs()).sum(1)

    def _greedy_leaf(self, closest: Tensor) -> Tensor:
        """The only leaf with whose every turn the answers agree."""
        answers = (closest > self.thresholds).float() * 2 - 1
        return (answers @ self.turns.T - self.turns.abs().sum(1)).argmax(1)

    def max_path_labels(self, similarities: Tensor) -> Tensor:
        return self.leaf_classes()[self.log_reach(similarities).argmax(1)]

    def leaf_classes(self) -> Tensor:
        return self.counts.argmax(1)

    def losses(self, cells: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        similarities = max_over_cells(similarity_maps(self.similarity, *self.embed(cells)))
        if self.anchored:
            first, last = self.settings.steepness
            self.steepness.fill_(first + (last - first) * done)
        with full_precision(cells):
            reach, leaves = self.log_reach(similarities).double().exp(), self._distributions()
            prediction = reach @ leaves + 1e-300
            terms = {"identification": -(targets * prediction.log()).sum(1).mean().float()}
            # The terms pi x softmax(c) x y / y^ are summed over images, and then over classes.
            reach, surprise = reach.detach(), targets / prediction.detach()
            if not self.anchored:
                self._gain = (leaves * (reach.T @ surprise)).float()
            if self.settings.pull:
                needed = (reach * (surprise @ leaves.T)).float() @ self.turns.clamp(min=0)
                distances = 1 - self.closest(similarities)
                terms["pull"] = self.settings.pull * (distances * needed).sum(1).mean()
        return terms

    def _distributions(self) -> Tensor:
        """softmax(c) [leaves, K]."""
        return self.counts.double().softmax(1)

    def start_epoch(self, steps: int) -> None:
        self._fading = self.counts / steps

    def after_step(self) -> None:
        """The derivative-free update. Once the tree is pruned and anchored, its leaves stay."""
        if not self.anchored:
            self.counts.sub_(self._fading).clamp_(min=0).add_(sum_over_ranks(self._gain))

    def present_classes(self) -> Tensor:
        """[K, nodes]: whether a class has a leaf on a node's present side."""
        return self._classes_below(self.turns > 0)

    def source_classes(self) -> Tensor:
        """The classes below a node: on its present side in a hierarchy, else on either."""
        below = self._classes_below(self.turns != 0 if self.settings.height else self.turns > 0)
        return below.repeat_interleave(self.question_sizes, 1)

    def _classes_below(self, sides: Tensor) -> Tensor:
        leaves = functional.one_hot(self.leaf_classes(), self.counts.shape[1]).float()
        return leaves.T @ sides.float() > 0

    def decision_parameters(self) -> list[nn.Parameter]:
        return [] if self.similarity == "distance" else [self.thresholds]

    def decision_record(self, labels: Sequence[str], ids: Sequence[int]) -> Tree:
        asked = ([ids[column] for column in columns] for columns in self.asked())
        rows = zip(asked, self.thresholds.tolist(), self.child_ids.tolist(), strict=True)
        classes = enumerate(self.leaf_classes().tolist(), len(self.child_ids))
        return Tree(
            nodes=[
                Node(id=id_, prototype=first, also=also, threshold=line, present=yes, absent=no)
                for id_, ((first, *also), line, (yes, no)) in enumerate(rows)
            ],
            leaves=[Leaf(id=index, label=labels[label]) for index, label in classes],
        )

    def root(self) -> shape.Branch:
        return shape.from_children(self.child_ids.tolist())

    def asked(self) -> list[list[int]]:
        """Each question's columns."""
        return [list(dict.fromkeys(columns)) for columns in self.questions.tolist()]

    def add_columns(self, vectors: Tensor) -> None:
        """Prototypes for `rearrange` to give to new questions."""
        self.vectors = nn.Parameter(torch.cat([self.vectors, vectors]), requires_grad=False)
        self.sources = functional.pad(self.sources, (0, 0, 0, len(vectors)))

    def rearrange(self, root: shape.Branch, counts: Tensor, asked: list[list[int]]) -> list[int]:
        """Become `root`, whose leaves index `counts` and whose nodes `asked`.

        It returns the former column of each prototype.
        """
        nodes, device = [fork.node for fork in shape.forks(root)], counts.device
        columns = [column for node in nodes for column in asked[node]]
        thresholds = functional.pad(self.thresholds, (0, len(asked) - len(self.thresholds)))
        self.vectors = nn.Parameter(self.vectors[columns], requires_grad=False)
        self.thresholds = nn.Parameter(thresholds[nodes], requires_grad=False)
        self.sources, self.counts = self.sources[columns], counts[shape.leaves(root)]
        sizes = torch.tensor([len(asked[node]) for node in nodes], device=device)
        self._take_shape(shape.to_children(root).to(device), sizes)
        return columns

    def _take_shape(self, children: Tensor, sizes: Tensor) -> None:
        self.child_ids, self.question_sizes = nn.Buffer(children), nn.Buffer(sizes)
        self.turns = nn.Buffer(shape.turns(children), persistent=False)  # [leaves, nodes]
        # [nodes, largest size]: each question's columns, of which the last is repeated.
        slots = torch.arange(int(sizes.max()), device=sizes.device).minimum(sizes[:, None] - 1)
        self.questions = nn.Buffer((sizes.cumsum(0) - sizes)[:, None] + slots, persistent=False)
