"""Where each part is on a training photo, learnt from the captions alone.

Each part attends to some of the whole photo's cells, and its traits are read from those. All parts
share the reader, so "red" can be told of a crown only by attending to where the crown is. This
only teaches `Support`: no cell of a whole photo has any say in a reply.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.narrator import ANY, WHOLE_THING
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate
from protolens.training.sentences.claims import Claims
from protolens.training.sentences.fitting import fit

_MOST_PHOTOS, _SAMPLE = 3000, 128
_DIMENSIONS, _BATCH, _RATE = 64, 32, 0.03
# Mentions follow a part's presence only loosely, but they alone locate one whose traits never vary.
_MENTION_WEIGHT = 0.1


class Scenes(NamedTuple):
    """Some of the captioned photos, seen whole."""

    photos: Tensor  # [M]: indices in the corpus
    cells: Tensor  # [M, U, D], whitened
    cover: Tensor  # [M, R, U]: how much of each cell a chosen window holds


def scenes_of(whole: FeatureStore, entries: Sequence[Entry], windows: Tensor) -> Scenes:
    """`windows` [N, R, 4] are in shares of the photo's sides."""
    photos = torch.linspace(0, len(entries) - 1, min(len(entries), _MOST_PHOTOS)).round().long()
    chosen = [entries[at] for at in photos.tolist()]
    whole.fill(chosen)
    sample = whole.load(chosen[:: -(-len(chosen) // _SAMPLE)]).cells.flatten(0, 1).cpu()
    values, axes = torch.linalg.eigh(sample.T.cov().double())
    whiten = (axes * values.clamp(min=1e-6 * values[-1] + 1e-12).rsqrt())[:, -_DIMENSIONS:].float()
    centre = sample.mean(0)
    cells = (((each.cells.cpu() - centre) @ whiten).half() for each in whole.stream(chosen))
    cover = coverage(windows[photos], whole.backbone.grid.side)
    return Scenes(photos, concatenate(cells, len(chosen)), cover)


def coverage(windows: Tensor, side: int) -> Tensor:
    """[..., side x side]: the share of each cell that lies in `windows` [..., 4]."""
    edges, corners = torch.arange(side), windows[..., None] * side
    across, down = (
        (corners[..., axis + 2, :].minimum(edges + 1) - corners[..., axis, :].maximum(edges)).relu()
        for axis in (0, 1)
    )
    return (down[..., None] * across[..., None, :]).flatten(-2)


def held_by_windows(scenes: Scenes, claims: Claims, steps: int) -> Tensor:
    """[M, R, H]: the share of each part's attention that lies in each window."""
    if not claims.parts:
        return scenes.cover[..., :0]
    said, mentioned = _said(claims, scenes.photos)
    locator = _Locator(scenes.cells.shape[2], said.sum(0), mentioned.mean(0))
    # Or the commonest parts would drown the others.
    weights = said.sum((0, 2)).clamp(min=1).rsqrt()

    def loss() -> Tensor:
        some = torch.randint(len(said), (_BATCH,))
        traits, mentions = locator(scenes.cells[some].float())
        missed = functional.binary_cross_entropy_with_logits(
            mentions, mentioned[some], reduction="none"
        )
        return ((_MENTION_WEIGHT * missed - (traits * said[some]).sum(2)) * weights).sum()

    fit("Locating parts", locator, loss, steps, _RATE, decay=0)
    parts = zip(scenes.cover.split(128), scenes.cells.split(128), strict=True)
    return torch.cat([cover @ (cells.float() @ locator.where).softmax(1) for cover, cells in parts])


class _Locator(nn.Module):
    def __init__(self, dimensions: int, counts: Tensor, mentioned: Tensor) -> None:
        super().__init__()
        self.where = nn.Parameter(torch.zeros(dimensions, counts.shape[0]))
        self.what = nn.Parameter(torch.zeros(dimensions, counts.shape[1]))
        self.usual = nn.Parameter((counts + 0.01).log())
        self.mentioned = nn.Parameter(mentioned.logit(1e-3))

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """For [N, U, D]: log p(trait | part) [N, H, A], and logits [N, H] of a part's mention."""
        scores = (cells @ self.where).float()
        traits = (scores.softmax(1).mT @ cells @ self.what).float() + self.usual
        found = scores.logsumexp(1)
        return traits.log_softmax(2), found - found.mean(0) + self.mentioned


def _said(claims: Claims, photos: Tensor) -> tuple[Tensor, Tensor]:
    """How often each part is given each trait [M, H, A], and whether it is mentioned [M, H]."""
    pairs, counts = claims.lexicon.claims, claims.counts[photos]
    traits = sorted({ANY, *(trait for trait, part in pairs if part != WHOLE_THING)})
    said = torch.zeros(len(photos), len(claims.parts), len(traits))
    for column, (trait, part) in enumerate(pairs):
        if part != WHOLE_THING:
            said[:, claims.parts.index(part), traits.index(trait)] = counts[:, column]
    return said[..., 1:], (said[..., 0] > 0).float()
