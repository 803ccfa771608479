"""How alike a latent cell and a prototype are. Higher always means more alike."""

import torch
from torch import Tensor
from torch.nn import functional

from protolens.schemas.reasoning import Similarity
from protolens.training.loop.device import full_precision
from protolens.training.models.addons import unit


def similarity_maps(kind: Similarity, latent: Tensor, prototypes: Tensor) -> Tensor:
    """latent [N, U, D] and prototypes [P, D] to [N, U, P]."""
    if kind == "distance":
        with full_precision(latent):
            latent, prototypes = latent.float(), prototypes.float()
            lengths = latent.square().sum(2, keepdim=True) + prototypes.square().sum(1)
            return _closeness(lengths - 2 * latent @ prototypes.T)
    return (unit(latent) if kind == "cosine" else latent) @ unit(prototypes).T


def best_matches(
    kind: Similarity, latent: Tensor, prototypes: Tensor, maps: Tensor
) -> tuple[Tensor, Tensor]:
    """Each prototype's highest similarity [N, P], and the cell [N, P] that has it."""
    if kind != "distance":
        return maps.amax(1), maps.argmax(1)
    # The expanded square is off by up to 0.01 at an exact match, so the winner is measured again.
    cells = maps.argmax(1)
    winners = latent.gather(1, cells[..., None].expand(-1, -1, latent.shape[2]))
    return _closeness((winners - prototypes).square().sum(2)), cells


def max_over_cells(maps: Tensor) -> Tensor:
    """[N, U, P] to float32 [N, P]. Pooling has a much faster gradient on a CPU than `max`."""
    columns = maps.transpose(1, 2).unsqueeze(3)
    return functional.max_pool2d(columns, (maps.shape[1], 1)).flatten(1).float()


def _closeness(squared_distance: Tensor) -> Tensor:
    """exp(-d)."""
    return torch.exp(-(squared_distance.abs() + 1e-14).sqrt())
