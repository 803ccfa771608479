"""Add-ons: from one cell's backbone feature [..., C] to its latent vector [..., D].

Each sees a single cell, so a match cannot borrow evidence from elsewhere through them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.recipe import Recipe


class Whitened(nn.Module):
    """Starts from features in which differences within a class count for little."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.centre, self.whiten = nn.Buffer(torch.zeros(channels)), nn.Buffer(torch.eye(channels))

    def whitened(self, cells: Tensor) -> Tensor:
        return (cells - self.centre.to(cells.dtype)) @ self.whiten


class Linear(Whitened):
    """One linear map, to unit length, so that a similarity only weighs what both patches show."""

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__(channels)
        self.linear = nn.Linear(channels, dimensions, bias=False)

    def forward(self, cells: Tensor) -> Tensor:
        # Whitening the weights instead of the cells costs nothing once exported.
        return unit((cells - self.centre.to(cells.dtype)) @ (self.whiten @ self.linear.weight.T))


class Residual(Whitened):
    """Format 1's TesNet: a linear map with a small non-linear correction."""

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__(channels)
        self.linear = nn.Linear(channels, dimensions)
        self.hidden = nn.Linear(channels, 2 * dimensions)
        self.correction = nn.Linear(2 * dimensions, dimensions, bias=False)

    def forward(self, cells: Tensor) -> Tensor:
        centred = cells - self.centre.to(cells.dtype)
        linear, hidden = (
            functional.linear(centred, layer.weight @ self.whiten, layer.bias)
            for layer in (self.linear, self.hidden)
        )
        return unit(linear + self.correction(functional.gelu(hidden)))


class Vocabulary(Whitened):
    """Format 1's tree: a cell as a mixture of class codes, with a little of its appearance."""

    _LENGTH, _APPEARANCE = 20.0, 0.3

    def __init__(self, channels: int, dimensions: int, words: int) -> None:
        super().__init__(channels)
        self.words = nn.Linear(channels, words + 1)
        self.codes = nn.Parameter(torch.zeros(words + 1, dimensions))
        self.appearance = nn.Linear(channels, dimensions, bias=False)
        self.word_classes = nn.Buffer(torch.zeros(words, dtype=torch.long))

    def forward(self, cells: Tensor) -> Tensor:
        whitened = self.whitened(cells)
        meaning = unit(self.words(unit(whitened) * self._LENGTH).softmax(-1) @ self.codes)
        return unit(meaning + self._APPEARANCE * unit(self.appearance(whitened)))


def unit(vectors: Tensor) -> Tensor:
    """To length 1 along the last axis. Unlike `normalize`, it keeps a half-width type."""
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-12).rsqrt().to(vectors.dtype)


def create_addon(recipe: Recipe, channels: int, words: int) -> nn.Module:
    """The papers' 1 x 1 convolutions are linear layers on a cell."""
    width = recipe.latent_width(channels)
    if recipe.addon == "linear":
        return Linear(channels, width)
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
