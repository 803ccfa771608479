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

_BY_ELIMINATION = 0.1


class TreeHead(Head):
    pruned = False

    def __init__(
        self,
        recipe: Recipe,
        channels: int,
        classes: int,
        children: Tensor,
        asked: list[list[int]] | None = None,
        words: int = 0,
    ) -> None:
        """`asked` has each node's columns, which nodes may share. By default each has its own."""
        assert recipe.tree is not None
        self.settings = recipe.tree
        asked = asked or [[node] for node in range(len(children))]
        super().__init__(recipe, channels, 1 + max(map(max, asked)), words)
        nn.init.normal_(self.vectors, 0.5, 0.1)
        self.thresholds = nn.Parameter(torch.full((len(children),), 0.5))
        # [leaves, K]: the paper's c, soft counts that are used as logits.
        self.counts: Tensor = nn.Buffer(torch.zeros(len(children) + 1, classes))
        self.steepness = nn.Buffer(torch.tensor(float(self.settings.steepness[0])))
        self._take_shape(children, asked)

    @property
    def leaves_learn(self) -> bool:
        return not (self.pruned or self.anchored)

    def closest(self, similarities: Tensor) -> Tensor:
        """[N, P] to [N, nodes]: the similarity of each question's closest prototype."""
        if not similarities.requires_grad:
            return similarities[:, self.questions].amax(2)
        # The gradient of one gather is far cheaper than that of the maximum.
        slots = similarities.detach()[:, self.questions].argmax(2)
        return similarities.gather(1, self.questions.T.gather(0, slots))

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
        leaf = self.greedy_leaf(self.closest(similarities))
        return {
            "label": self.leaf_classes()[leaf],
            "leaf": leaf + len(self.child_ids),
            "path": self.turns.to(torch.int8)[leaf].int(),
        }

    def sureness(self, similarities: Tensor) -> Tensor:
        """log pi of the greedy leaf."""
        closest = self.closest(similarities)
        leaf = self.greedy_leaf(closest)
        margins = (closest - self.thresholds).gather(1, self.path_nodes[leaf]).abs()
        return ((self.steepness * margins).sigmoid().log() * self.path_turns[leaf].abs()).sum(1)

    def greedy_leaf(self, closest: Tensor) -> Tensor:
        """The only leaf with whose every turn the answers agree."""
        answers = (closest > self.thresholds).float() * 2 - 1
        agreeing = (answers[:, self.path_nodes] * self.path_turns).sum(2)
        return (agreeing - self.path_turns.abs().sum(1)).argmax(1)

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
            if not self.leaves_learn and self.normal is None:
                # The last leaf is reached by "no" alone, which is a poor reason for any class.
                leaves[-1] *= _BY_ELIMINATION
            prediction = reach @ leaves + 1e-300
            terms = {"identification": -(targets * prediction.log()).sum(1).mean().float()}
            # The terms pi x softmax(c) x y / y^ are summed over images, and then over classes.
            reach, surprise = reach.detach(), targets / prediction.detach()
            if self.leaves_learn:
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
        """The derivative-free update."""
        if self.leaves_learn:
            self.counts.sub_(self._fading).clamp_(min=0).add_(sum_over_ranks(self._gain))

    def present_classes(self) -> Tensor:
        """[K, nodes]: whether a class has a leaf on a node's present side."""
        return self._classes_below(self.turns > 0)

    def by_column(self, flags: Tensor) -> Tensor:
        """[K, nodes] to [K, P]: whether any node that asks about a prototype is flagged."""
        held = flags.new_zeros(len(self.questions), len(self.vectors), dtype=torch.float32)
        return flags.float() @ held.scatter(1, self.questions, 1) > 0

    def source_classes(self) -> Tensor:
        """The classes below a node: on its present side in a hierarchy, else on either."""
        below = self._classes_below(self.turns != 0 if self.settings.height else self.turns > 0)
        if self.normal is not None:
            below[self.normal] = False
        return self.by_column(below)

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

    def rearrange(
        self,
        root: shape.Branch,
        counts: Tensor,
        asked: list[list[int]],
        thresholds: Tensor | None = None,
    ) -> list[int]:
        """Become `root`, whose leaves index `counts`, and whose nodes `asked` and `thresholds`.

        The prototypes that are still asked about keep their order. It returns their former columns.
        """
        nodes = [fork.node for fork in shape.forks(root)]
        columns = sorted({column for node in nodes for column in asked[node]})
        if thresholds is None:
            thresholds = functional.pad(self.thresholds, (0, len(asked) - len(self.thresholds)))
        self.vectors = nn.Parameter(self.vectors[columns], requires_grad=False)
        self.thresholds = nn.Parameter(thresholds[nodes], requires_grad=False)
        self.sources, self.counts = self.sources[columns], counts[shape.leaves(root)]
        moved = {former: column for column, former in enumerate(columns)}
        asked = [[moved[former] for former in asked[node]] for node in nodes]
        self._take_shape(shape.to_children(root).to(counts.device), asked)
        return columns

    def _take_shape(self, children: Tensor, asked: list[list[int]]) -> None:
        # [nodes, largest size]: each question's columns, of which the last is repeated.
        width = max(map(len, asked))
        padded = [columns + columns[-1:] * (width - len(columns)) for columns in asked]
        self.questions: Tensor = nn.Buffer(torch.tensor(padded, device=children.device))
        self.child_ids = nn.Buffer(children)
        self.turns = nn.Buffer(turns := shape.turns(children), persistent=False)  # [leaves, nodes]
        # The same without most of its zeros, for a fast walk: [leaves, longest path].
        nodes = turns.abs().topk(int(turns.abs().sum(1).max())).indices
        self.path_nodes = nn.Buffer(nodes, persistent=False)
        self.path_turns = nn.Buffer(turns.gather(1, nodes), persistent=False)
