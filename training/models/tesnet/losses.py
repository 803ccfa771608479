"""TesNet's loss terms. K classes own M bases of D dimensions each."""

import math

import torch
from torch import Tensor


def compactness(cosines: Tensor, classes: Tensor) -> Tensor:
    """-mean of the best cosine to a basis of the true class. cosines [N, K, M], classes [N]."""
    return -cosines.amax(2).gather(1, classes[:, None]).mean()


def separation(cosines: Tensor, classes: Tensor) -> Tensor:
    """Mean of the best cosine to a basis of any other class."""
    return cosines.amax(2).scatter(1, classes[:, None], -1.0).amax(1).mean()


def orthonormality(bases: Tensor) -> Tensor:
    """Sum over classes of |B B^T - I|, entry by entry. bases [K, M, D]."""
    return (bases @ bases.mT - torch.eye(bases.shape[1], device=bases.device)).abs().sum()


def subspace_distance(bases: Tensor) -> Tensor:
    """Sum over class pairs of the Grassmann projection metric ||B^T B - B'^T B'||_F / sqrt 2.

    It follows from g = ||B B'^T||_F^2, which avoids a [K, K, D, D] tensor.
    """
    classes, per_class, _ = bases.shape
    flat = bases.flatten(0, 1)
    products = (flat @ flat.T).square().view(classes, per_class, -1).sum(1)
    overlap = products.view(classes, classes, per_class).sum(2).float()
    first, second = torch.triu_indices(classes, classes, 1, device=bases.device)
    squared = overlap[first, first] + overlap[second, second] - 2 * overlap[first, second]
    return squared.clamp(min=1e-8).sqrt().sum() / math.sqrt(2)


def off_class_weight(weights: Tensor, owned: Tensor) -> Tensor:
    """L1 norm of the last layer [K, P] outside each class's own concepts."""
    return weights.masked_fill(owned, 0).abs().sum()
