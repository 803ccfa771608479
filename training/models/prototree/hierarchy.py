"""Growing a tree over clusters of each class, and giving its questions their first prototypes."""

from dataclasses import dataclass

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional

from protolens.schemas.recipe import TreeSettings
from protolens.training.features.scatter import Scatter, mean_by, whitening
from protolens.training.features.statistics import FeatureStatistics
from protolens.training.loop.batches import epoch_size
from protolens.training.loop.lesson import Lesson
from protolens.training.models.addons import unit
from protolens.training.models.initialisation import cluster_centres, initialise_addon
from protolens.training.models.prototree import shape, thresholds
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.shape import Branch, Fork

_LEAST_CLUSTER, _AXES_KEPT = 4, 0.15
# Light whitening: more of it separates classes better, but makes the tree deep and lopsided.
_SHRINKAGES = 0.7, 0.75, 0.8, 0.85
# The more patches there are in all, the less the add-on can do for each.
_CLASS_PATCHES, _GROUP_PATCHES = 200, 4


@dataclass(frozen=True)
class Hierarchy:
    children: Tensor  # [nodes, 2]
    leaf_of: Tensor  # [M]: the leaf of each photo in the sample
    leaf_classes: Tensor  # [leaves]

    @property
    def mean_path(self) -> float:
        return float(shape.turns(self.children).abs().sum(1)[self.leaf_of].mean())


def least_patches(settings: TreeSettings, classes: int) -> int:
    """Of any question. One about several classes gets a patch for each, up to a few."""
    return min(max(_CLASS_PATCHES // classes, 1), settings.patches_per_question)


@torch.no_grad()
def hierarchy_head(lesson: Lesson) -> TreeHead:
    """Its leaves start from the photos of their cluster."""
    recipe, statistics = lesson.recipe, lesson.statistics
    assert recipe.tree is not None
    hierarchy = grow(statistics, recipe.tree.clusters_per_class, lesson.normal, lesson.member > 0)
    leaf_of, leaf_classes = hierarchy.leaf_of, hierarchy.leaf_classes
    present, (classes, channels) = (
        shape.turns(hierarchy.children) > 0,
        statistics.pooled_means.shape,
    )
    most = min(_GROUP_PATCHES, recipe.tree.patches_per_question)
    sizes = present.sum(0).clamp(max=most).clamp(min=least_patches(recipe.tree, classes))
    asked = [each.tolist() for each in torch.arange(int(sizes.sum())).split(sizes.tolist())]
    head = TreeHead(recipe, channels, classes, hierarchy.children, asked)
    head.normal = lesson.normal

    latent = unit(initialise_addon(head, statistics).mean(1))
    centres = unit(mean_by(latent, leaf_of))
    for columns, side in zip(head.asked(), present.T, strict=True):
        points = centres[side] if side.sum() >= len(columns) else latent[side[leaf_of]]
        head.vectors[columns] = cluster_centres(points, len(columns))
    shares = leaf_of.bincount() / statistics.classes.bincount()[leaf_classes]
    epoch = epoch_size(recipe, lesson.classes_of(lesson.training))
    head.counts.copy_(functional.one_hot(leaf_classes) * shares[:, None] * epoch / classes)
    thresholds.centre(head, statistics, head.turns[leaf_of])
    return head


def grow(
    statistics: FeatureStatistics, clusters_per_class: int, normal: int | None, varied: bool
) -> Hierarchy:
    """The shallowest of a few: a small change in the features can move the mean path by a step."""
    classes, centred = statistics.classes, statistics.summaries - statistics.teacher.centre
    within = Scatter(len(statistics.pooled_means)).add(centred, classes).within
    spaces = (centred @ whitening(within, shrinkage) for shrinkage in _SHRINKAGES)
    if varied:
        # A forest's trees should go wrong in different places, so each weighs the axes its own way.
        spaces = (points * (torch.rand(points.shape[1]) < _AXES_KEPT) for points in spaces)
    trees = (_ward_tree(points, classes, clusters_per_class, normal) for points in spaces)
    return min(trees, key=lambda tree: tree.mean_path)


def _ward_tree(
    points: Tensor, classes: Tensor, clusters_per_class: int, normal: int | None
) -> Hierarchy:
    """Ward linkage over cluster means, such as the males and the females of each species.

    The normal class is what is left when every answer is no.
    """
    clusters, found = torch.zeros_like(classes), 0
    for label, members in enumerate(torch.arange(len(points)).split(classes.bincount().tolist())):
        if label != normal:
            clusters[members] = found + _split(points[members], clusters_per_class)
            found = int(clusters[members].max()) + 1
    if normal is not None:
        clusters[classes == normal] = found
    means = unit(mean_by(points, clusters))[:found].double().numpy()

    branches: list[Branch] = list(range(found))
    sizes = [1] * found
    for node, (one, other, _, size) in enumerate(linkage(means, "ward") if found > 1 else ()):
        # The smaller side is "present": a few patches can stand for a few classes, not for most.
        smaller, larger = sorted((int(one), int(other)), key=sizes.__getitem__)
        branches.append(Fork(node, branches[smaller], branches[larger]))
        sizes.append(int(size))
    root = branches[-1]
    if normal is not None:
        last = shape.leaves(root)[-1]
        root = shape.replacing(root, last, Fork(found - 1, last, found))
    leaf_of = torch.tensor(shape.leaves(root)).argsort()[clusters]
    leaf_classes = classes.new_zeros(len(shape.leaves(root))).scatter(0, leaf_of, classes)
    return Hierarchy(shape.to_children(root), leaf_of, leaf_classes)


def _split(points: Tensor, most: int) -> Tensor:
    """Cluster numbers from 0, in as many clusters as can each have enough photos."""
    for count in range(min(most, len(points) // _LEAST_CLUSTER), 1, -1):
        found = fcluster(linkage(unit(points).double().numpy(), "ward"), count, "maxclust")
        clusters = torch.from_numpy(found).long() - 1
        if clusters.bincount().min() >= _LEAST_CLUSTER:
            return clusters
    return torch.zeros(len(points), dtype=torch.long)
