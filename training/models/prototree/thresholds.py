"""Placing each question's threshold among the similarities that real photos give."""

import torch
from torch import Tensor
from torch.nn import functional

from protolens.training.features.statistics import FeatureStatistics
from protolens.training.models.prototree.head import TreeHead

# A threshold stays this far under the best similarity of a photo that should answer yes.
_ROOM = 0.02


@torch.no_grad()
def centre(
    head: TreeHead,
    statistics: FeatureStatistics,
    turns: Tensor | None = None,
    only: Tensor | None = None,
) -> None:
    """Midway between each side's mean similarity, for all questions or `only` [nodes] some.

    `turns` [M, nodes] defaults to those of each photo's class.
    """
    turns = _class_turns(head)[statistics.classes] if turns is None else turns
    closest = _closest(head, statistics)
    sides = [(closest * side).sum(0) / side.sum(0) for side in (turns > 0, turns < 0)]
    middle = (sides[0] + sides[1]) / 2
    kept = middle.isnan() if only is None else middle.isnan() | ~only
    head.thresholds.copy_(torch.where(kept, head.thresholds, middle))


@torch.no_grad()
def keep_within_reach(head: TreeHead, statistics: FeatureStatistics) -> None:
    """Some photos answer each question with yes, and most of those of other classes with no."""
    closest, asks_for = _closest(head, statistics), head.present_classes()[statistics.classes]
    usual = closest.where(~asks_for, torch.nan).nanmedian(0).values
    best = closest.where(asks_for, -1).amax(0)
    head.thresholds.copy_(head.thresholds.fmax(usual).minimum(best - _ROOM))


def _closest(head: TreeHead, statistics: FeatureStatistics) -> Tensor:
    """[M, nodes], for the sample of photos."""
    parts = (part.to(head.turns.device) for part in statistics.outlines.split(512))
    return torch.cat([head.closest(head.match(part).similarities) for part in parts])


def _class_turns(head: TreeHead) -> Tensor:
    """[K, nodes]: above 0 where most of a class answers present, below 0 where absent."""
    mass = functional.one_hot(head.leaf_classes(), head.counts.shape[1]) * head.counts
    return mass.T @ head.turns
