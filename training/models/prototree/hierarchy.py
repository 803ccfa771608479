"""Growing a tree over clusters of each class, and giving its questions their first prototypes."""

from dataclasses import dataclass

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional

from protolens.schemas.recipe import Recipe
from protolens.training.features.scatter import Scatter, mean_by, whitening
from protolens.training.features.statistics import FeatureStatistics
from protolens.training.models.addons import unit
from protolens.training.models.initialisation import cluster_centres, initialise_addon
from protolens.training.models.prototree import shape, thresholds
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.shape import Branch, Fork

_LEAST_CLUSTER = 4
# Light whitening: more of it separates classes better, but makes the tree deep and lopsided.
_SHRINKAGES = 0.7, 0.75, 0.8, 0.85
# A question gets a patch for each leaf on its present side, or its share of this many.
_LEAST_PATCHES = 400


@dataclass(frozen=True)
class Hierarchy:
    children: Tensor  # [nodes, 2]
    leaf_of: Tensor  # [M]: the leaf of each photo in the sample
    leaf_classes: Tensor  # [leaves]

    @property
    def mean_path(self) -> float:
        return float(shape.turns(self.children).abs().sum(1)[self.leaf_of].mean())


@torch.no_grad()
def grown_tree(recipe: Recipe, statistics: FeatureStatistics, epoch_size: int) -> TreeHead:
    """Its leaves start from the photos of their cluster."""
    assert recipe.tree is not None
    hierarchy = grow(statistics, recipe.tree.clusters_per_class)
    leaf_of, leaf_classes = hierarchy.leaf_of, hierarchy.leaf_classes
    present, (classes, channels) = (
        shape.turns(hierarchy.children) > 0,
        statistics.pooled_means.shape,
    )
    sizes = (
        present.sum(0)
        .clamp(_LEAST_PATCHES // len(present))
        .clamp(max=recipe.tree.patches_per_question)
    )
    head = TreeHead(recipe, channels, classes, hierarchy.children, sizes)

    latent = unit(initialise_addon(head, statistics).mean(1))
    centres = unit(mean_by(latent, leaf_of))
    for columns, side in zip(head.asked(), present.T, strict=True):
        points = centres[side] if side.sum() >= len(columns) else latent[side[leaf_of]]
        head.vectors[columns] = cluster_centres(points, len(columns))
    shares = leaf_of.bincount() / statistics.classes.bincount()[leaf_classes]
    head.counts.copy_(functional.one_hot(leaf_classes) * shares[:, None] * epoch_size / classes)
    thresholds.centre(head, statistics, head.turns[leaf_of])
    return head


def grow(statistics: FeatureStatistics, clusters_per_class: int) -> Hierarchy:
    """The shallowest of a few: a small change in the features can move the mean path by a step."""
    classes, centred = statistics.classes, statistics.summaries - statistics.teacher.centre
    within = Scatter(len(statistics.pooled_means)).add(centred, classes).within
    spaces = (centred @ whitening(within, shrinkage) for shrinkage in _SHRINKAGES)
    trees = (_ward_tree(points, classes, clusters_per_class) for points in spaces)
    return min(trees, key=lambda tree: tree.mean_path)


def _ward_tree(points: Tensor, classes: Tensor, clusters_per_class: int) -> Hierarchy:
    """Ward linkage over cluster means, such as the males and the females of each species."""
    clusters, found = torch.zeros_like(classes), 0
    for members in torch.arange(len(points)).split(classes.bincount().tolist()):
        clusters[members] = found + _split(points[members], clusters_per_class)
        found = int(clusters[members].max()) + 1
    means = unit(mean_by(points, clusters))

    branches: list[Branch] = list(range(found))
    sizes = [1] * found
    for node, (one, other, _, size) in enumerate(linkage(means.double().numpy(), "ward")):
        # The smaller side is "present": a few patches can stand for a few classes, not for most.
        smaller, larger = sorted((int(one), int(other)), key=sizes.__getitem__)
        branches.append(Fork(node, branches[smaller], branches[larger]))
        sizes.append(int(size))
    leaf_of = torch.tensor(shape.leaves(branches[-1])).argsort()[clusters]
    leaf_classes = torch.zeros(found, dtype=torch.long).scatter(0, leaf_of, classes)
    return Hierarchy(shape.to_children(branches[-1]), leaf_of, leaf_classes)


def _split(points: Tensor, most: int) -> Tensor:
    """Cluster numbers from 0, in as many clusters as can each have enough photos."""
    for count in range(min(most, len(points) // _LEAST_CLUSTER), 1, -1):
        found = fcluster(linkage(unit(points).double().numpy(), "ward"), count, "maxclust")
        clusters = torch.from_numpy(found).long() - 1
        if clusters.bincount().min() >= _LEAST_CLUSTER:
            return clusters
    return torch.zeros(len(points), dtype=torch.long)
