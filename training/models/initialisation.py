"""A new head: random as in the papers, or started from what a statistics of the features found."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.recipe import Recipe
from protolens.training.features.scatter import Scatter, whitening
from protolens.training.features.statistics import FeatureStatistics
from protolens.training.models.addons import Residual, Whitened, unit
from protolens.training.models.head import Head
from protolens.training.models.prototree import shape
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.hierarchy import Hierarchy, mean_by, start_tree
from protolens.training.models.tesnet.head import TesNetHead

_SHRINKAGE = {"tesnet": 0.3, "prototree": 0.1}


def new_head(recipe: Recipe, channels: int, classes: int, hierarchy: Hierarchy | None) -> Head:
    if recipe.tree is None:
        return TesNetHead(recipe, channels, classes)
    if hierarchy is not None:
        return TreeHead(recipe, channels, classes, hierarchy.children, len(hierarchy.leaf_classes))
    assert recipe.tree.height is not None
    return TreeHead(
        recipe, channels, classes, shape.to_children(shape.full_tree(recipe.tree.height))
    )


@torch.no_grad()
def initialise_from_statistics(
    head: Head,
    recipe: Recipe,
    statistics: FeatureStatistics,
    jitter: Tensor | None,
    hierarchy: Hierarchy | None,
    epoch_size: int,
) -> None:
    """`jitter` [J, C] is what noise in the photo does to a cell."""
    if isinstance(head.addon, Whitened):
        cells, per_photo = statistics.cells.flatten(0, 1), statistics.cells.shape[1]
        scatter = Scatter(int(statistics.classes.max()) + 1, cells.shape[1])
        scatter.add(cells, statistics.classes.repeat_interleave(per_photo))
        nuisance = scatter.within
        if jitter is not None:
            nuisance = nuisance + recipe.invariance * (jitter.T @ jitter) / len(jitter)
        whiten, centre = whitening(nuisance, _SHRINKAGE[recipe.kind]), cells.mean(0)
        head.addon.centre.copy_(centre)
        head.addon.whiten.copy_(whiten / ((cells - centre) @ whiten).std().clamp(min=1e-6))
    if isinstance(head.addon, Residual):
        _start_linear(head.addon, statistics)
        if isinstance(head, TesNetHead):
            _start_concepts(head, statistics)
    if isinstance(head, TreeHead) and hierarchy is not None:
        start_tree(head, hierarchy, statistics, epoch_size)


def _start_linear(addon: Residual, statistics: FeatureStatistics) -> None:
    """Keep the axes along which the classes differ, and then those along which cells do."""
    cells = addon.whitened(statistics.cells)
    means, flat = mean_by(cells.mean(1), statistics.classes), cells.flatten(0, 1)
    spread = means.T @ means / len(means) + 0.01 * flat.T @ flat / len(flat)
    axes = torch.linalg.eigh(spread.double()).eigenvectors.flip(1).T[: addon.linear.out_features]
    nn.init.zeros_(addon.linear.weight)[: len(axes)] = axes


def _start_concepts(head: TesNetHead, statistics: FeatureStatistics) -> None:
    """Each class's concepts start as spherical k-means centres of its telling cells."""
    count = head.settings.concepts_per_class
    groups = statistics.telling.split(statistics.classes.bincount().tolist())
    for bases, cells in zip(head.vectors.split(count), groups, strict=True):
        latent = head.addon(cells.flatten(0, 1))
        centres = latent[torch.randperm(len(latent))[torch.arange(count) % len(latent)]]
        for _ in range(5):
            nearest = functional.one_hot((latent @ centres.T).argmax(1), count).float()
            centres = unit(nearest.T @ latent + 0.01 * centres)
        bases.copy_(centres)
