"""Growing a tree over clusters of each class, and giving its leaves codes."""

from dataclasses import dataclass

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor, nn
from torch.nn import functional

from protolens.training.features.scatter import whitening
from protolens.training.features.statistics import FeatureStatistics
from protolens.training.models.addons import Vocabulary, unit
from protolens.training.models.prototree import shape
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.shape import Branch, Fork
from protolens.training.models.similarity import max_over_cells

_LEAST_CLUSTER = 4
# Light whitening: more of it separates classes better, but makes the tree deep and lopsided.
_SHRINKAGES = 0.7, 0.75, 0.8, 0.85
# The logits that a photo's best cell typically gives its own word, and "nothing telling".
_OWN_LOGIT, _NOTHING_LOGIT = 11.0, 9.0


@dataclass(frozen=True)
class Hierarchy:
    children: Tensor  # [nodes, 2]
    leaf_of: Tensor  # [M]: the leaf of each photo in the statistics's sample
    leaf_classes: Tensor  # [leaves]


def grow(statistics: FeatureStatistics, clusters_per_class: int) -> Hierarchy:
    """The shallowest of a few: a small change in the features can move the mean path by a step."""
    trees = (_ward_tree(statistics, clusters_per_class, shrinkage) for shrinkage in _SHRINKAGES)
    return min(trees, key=_mean_path)


def _mean_path(tree: Hierarchy) -> float:
    return float(shape.turns(tree.children).abs().sum(1)[tree.leaf_of].mean())


def _ward_tree(
    statistics: FeatureStatistics, clusters_per_class: int, shrinkage: float
) -> Hierarchy:
    """Ward linkage over cluster means, such as the males and the females of each species."""
    whiten = whitening(statistics.summaries_scatter.within, shrinkage)
    points = (statistics.summaries - statistics.probe.centre) @ whiten
    clusters, found = torch.zeros_like(statistics.classes), 0
    for members in torch.arange(len(points)).split(statistics.classes.bincount().tolist()):
        clusters[members] = found + _split(points[members], clusters_per_class)
        found = int(clusters[members].max()) + 1
    means = unit(mean_by(points, clusters))

    branches: list[Branch] = list(range(found))
    sizes = [1] * found
    for node, (one, other, _, size) in enumerate(linkage(means.double().numpy(), "ward")):
        # The smaller side is "present": one patch can stand for a few classes, not for most.
        smaller, larger = sorted((int(one), int(other)), key=sizes.__getitem__)
        branches.append(Fork(node, branches[smaller], branches[larger]))
        sizes.append(int(size))
    leaf_of = torch.tensor(shape.leaves(branches[-1])).argsort()[clusters]
    leaf_classes = torch.zeros(found, dtype=torch.long).scatter(0, leaf_of, statistics.classes)
    return Hierarchy(shape.to_children(branches[-1]), leaf_of, leaf_classes)


def mean_by(values: Tensor, groups: Tensor) -> Tensor:
    sums = values.new_zeros(int(groups.max()) + 1, values.shape[1]).index_add(0, groups, values)
    return sums / groups.bincount()[:, None]


def _split(points: Tensor, most: int) -> Tensor:
    """Cluster numbers from 0, in as many clusters as can each have enough photos."""
    for count in range(min(most, len(points) // _LEAST_CLUSTER), 1, -1):
        found = fcluster(linkage(unit(points).double().numpy(), "ward"), count, "maxclust")
        clusters = torch.from_numpy(found).long() - 1
        if clusters.bincount().min() >= _LEAST_CLUSTER:
            return clusters
    return torch.zeros(len(points), dtype=torch.long)


@torch.no_grad()
def start_tree(
    head: TreeHead, hierarchy: Hierarchy, statistics: FeatureStatistics, epoch_size: int
) -> None:
    """One word for each leaf, and leaves that start from the photos of their cluster."""
    addon = _vocabulary(head)
    cells = unit(addon.whitened(statistics.telling))
    words = unit(mean_by(cells.mean(1), hierarchy.leaf_of))
    # A class's clusters are small, so each word leans on its whole class as well.
    words = unit(words + unit(mean_by(cells.mean(1), statistics.classes))[hierarchy.leaf_classes])
    typical = (cells * words[hierarchy.leaf_of, None]).sum(2).amax(1).median()
    addon.words.weight.copy_(
        functional.pad(words, (0, 0, 0, 1)) * _OWN_LOGIT / (typical * addon.LENGTH)
    )
    addon.words.bias.zero_()[-1] = _NOTHING_LOGIT
    addon.word_classes.copy_(hierarchy.leaf_classes)

    classes = head.counts.shape[1]
    shares = hierarchy.leaf_of.bincount() / statistics.classes.bincount()[hierarchy.leaf_classes]
    head.counts.copy_(
        functional.one_hot(hierarchy.leaf_classes) * shares[:, None] * epoch_size / classes
    )
    encode_tree(head, list(range(len(words))), hierarchy, statistics)


@torch.no_grad()
def encode_tree(
    head: TreeHead, kept: list[int], hierarchy: Hierarchy, statistics: FeatureStatistics
) -> None:
    """Code each word by its leaf's turns, and point each node at its present side.

    `kept` gives each leaf's index in `hierarchy`. A word whose leaf was pruned takes the code of
    the busiest leaf of its class.
    """
    addon, device = _vocabulary(head), head.turns.device
    word_leaves = head.counts.argmax(0)[addon.word_classes]
    word_leaves[kept] = torch.arange(len(kept), device=device)
    axes = nn.init.orthogonal_(torch.empty(len(head.child_ids) + 1, addon.codes.shape[1])).to(
        device
    )
    addon.codes.copy_(torch.cat([unit(head.turns)[word_leaves] @ axes[:-1], axes[-1:]]))
    turns = head.turns[word_leaves[hierarchy.leaf_of]]
    head.vectors.copy_(unit(turns.clamp(min=0).T @ _latents(head, statistics).mean(1)))
    centre_thresholds(head, statistics, turns)


@torch.no_grad()
def centre_thresholds(
    head: TreeHead, statistics: FeatureStatistics, turns: Tensor | None = None
) -> None:
    """Midway between each side's mean similarity. `turns` [M, nodes] defaults to the classes'."""
    if turns is None:
        turns = functional.one_hot(head.leaf_classes(), head.counts.shape[1]).T.float() @ head.turns
        turns = turns[statistics.classes]
    similarities = max_over_cells(_latents(head, statistics) @ unit(head.prototypes()).T)
    sides = [(similarities * side).sum(0) / side.sum(0) for side in (turns > 0, turns < 0)]
    middle = (sides[0] + sides[1]) / 2
    head.thresholds.copy_(torch.where(middle.isnan(), head.thresholds, middle))


def _latents(head: TreeHead, statistics: FeatureStatistics) -> Tensor:
    return torch.cat(
        [head.addon(part.to(head.turns.device)) for part in statistics.cells.split(512)]
    )


def _vocabulary(head: TreeHead) -> Vocabulary:
    assert isinstance(head.addon, Vocabulary)
    return head.addon
