"""Add-ons: from one cell's backbone feature [..., C] to its latent vector [..., D].

Each sees a single cell, so a match cannot borrow evidence from elsewhere through them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.recipe import Recipe


class Whitened(nn.Module):
    """Starts from features in which differences within a class, and noise, count for little."""

    centre: Tensor
    whiten: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("whiten", torch.eye(channels))

    def whitened(self, cells: Tensor) -> Tensor:
        return (cells - self.centre.to(cells.dtype)) @ self.whiten


class Residual(Whitened):
    """A linear map with a small non-linear correction, to unit length."""

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__(channels)
        self.linear = nn.Linear(channels, dimensions)
        self.hidden = nn.Linear(channels, 2 * dimensions)
        self.correction = nn.Linear(2 * dimensions, dimensions, bias=False)
        nn.init.zeros_(self.linear.bias)
        nn.init.zeros_(self.correction.weight)

    def forward(self, cells: Tensor) -> Tensor:
        # Whitening the weights instead of the cells costs nothing once exported.
        centred = cells - self.centre.to(cells.dtype)
        linear, hidden = (
            functional.linear(centred, layer.weight @ self.whiten, layer.bias)
            for layer in (self.linear, self.hidden)
        )
        return unit(linear + self.correction(functional.gelu(hidden)))


class Vocabulary(Whitened):
    """A cell as a mixture of words, one for each cluster of a class and one for "nothing telling".

    Words that are close in the tree have close codes, so one real patch can stand for a branch.
    A plain linear part keeps, among such patches, those that look alike the closest.
    """

    word_classes: Tensor
    # A whitened cell has about this length, and unit-length words then give useful logits.
    LENGTH = 20.0
    APPEARANCE = 0.3

    def __init__(self, channels: int, dimensions: int, words: int) -> None:
        super().__init__(channels)
        self.words = nn.Linear(channels, words + 1)
        self.codes = nn.Parameter(torch.zeros(words + 1, dimensions))
        self.appearance = nn.Linear(channels, dimensions, bias=False)
        self.appearance.weight.data *= 0.03
        self.register_buffer("word_classes", torch.zeros(words, dtype=torch.long))

    def forward(self, cells: Tensor) -> Tensor:
        return self.with_logits(cells)[0]

    def with_logits(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The latent [..., D] and the words' logits [..., W + 1]."""
        whitened = self.whitened(cells)
        logits = self.words(unit(whitened) * self.LENGTH)
        meaning = unit(logits.softmax(-1) @ self.codes)
        return unit(meaning + self.APPEARANCE * unit(self.appearance(whitened))), logits


def unit(vectors: Tensor) -> Tensor:
    """To length 1 along the last axis. Unlike `normalize`, it keeps a half-width type."""
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-12).rsqrt().to(vectors.dtype)


def create_addon(recipe: Recipe, channels: int, words: int) -> nn.Module:
    """The papers' 1 x 1 convolutions are linear layers on a cell."""
    width = recipe.latent_width(channels)
    if recipe.addon == "residual":
        return Residual(channels, width)
    if recipe.addon == "vocabulary":
        return Vocabulary(channels, width, words)
    if recipe.addon == "sigmoid":
        layer = nn.Linear(channels, width, bias=False)
        nn.init.xavier_normal_(layer.weight)
        return nn.Sequential(layer, nn.Sigmoid())
    first, second = nn.Linear(channels, width), nn.Linear(width, width)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        nn.init.zeros_(layer.bias)
    return nn.Sequential(first, nn.ReLU(), second, nn.Sigmoid())
