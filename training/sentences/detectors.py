"""Word detectors, which tell the generator of a model without regions what this photo shows.

Each is linear in one region's feature, and learns from the captions alone which photos have
some region that deserves its word.
"""

import torch
from torch import Tensor, nn

from protolens.schemas.reasoning import Grid

MOST_DETECTORS = 192
# Each word has this many detectors, and each training photo is kept from one of them. The generator
# learns from that one's answer, and so how far to trust a detector on a photo that is new to it.
FOLDS = 3


def regions(cells: Tensor, grid: Grid) -> Tensor:
    """[N, R, C] of window-averaged cells [N, U, C]: as few as still cover the image."""
    if grid.side == 1:
        return cells
    stride = (grid.window + 1) // 2
    square = cells.unflatten(1, (grid.side, grid.side))
    return square[:, stride // 2 :: stride, stride // 2 :: stride].flatten(1, 2)


def whitening(sample: Tensor) -> tuple[Tensor, Tensor]:
    """The centre [C] of features like `sample` [N, C], and a matrix that whitens them in part."""
    values, axes = torch.linalg.eigh(sample.double().T.cov(correction=0))
    return sample.mean(0), (axes * (values + values.mean() + 1e-12).rsqrt()).float()


class WordDetectors(nn.Module):
    centre: Tensor
    whiten: Tensor

    def __init__(self, channels: int, words: int) -> None:
        super().__init__()
        self.words = words
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("whiten", torch.eye(channels))
        self.weight = nn.Parameter(torch.zeros(channels, FOLDS * words))
        self.bias = nn.Parameter(torch.zeros(FOLDS, words))

    def forward(self, regions: Tensor) -> Tensor:
        """Logits [N, FOLDS, W] of a caption holding a word: a soft maximum over [N, R, C]."""
        scores = (regions - self.centre) @ (self.whiten @ self.weight)
        return scores.float().logsumexp(1).unflatten(1, (FOLDS, -1)) + self.bias

    @torch.no_grad()
    def start(self, sample: Tensor, shares: Tensor) -> None:
        """Whiten, in part, for regions like `sample` [N, R, C], and start at the words' shares."""
        self.centre, self.whiten = whitening(sample.flatten(0, 1))
        self.bias.copy_(shares.logit(1e-3) - torch.tensor(sample.shape[1]).log())
