"""The search for an anchor, on switches alone: beam search, a KL-LUCB bandit and a final test."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from scipy.optimize import brentq
from scipy.special import rel_entr
from torch import Tensor

PRECISION, DELTA = 0.95, 0.1
_BEAM, _ROUND, _TOLERANCE = 2, 8, 0.15
_ATTEMPTS = 4
# If the precision were too low, so many successes in a row would have a chance under
# DELTA / _ATTEMPTS. Samples that chose an anchor flatter it, so this test draws fresh ones.
PROOF = math.ceil(math.log(DELTA / _ATTEMPTS) / math.log(PRECISION))

Regions = tuple[int, ...]


class Anchor(NamedTuple):
    regions: Regions  # in the order in which they were added
    precision: float
    proven: bool


def draw(regions: Regions, count: int, total: int) -> Tensor:
    """Switches [count, total]: the regions are kept, and each other one by the toss of a coin."""
    return (torch.rand(count, total) < 0.5) | _flags(regions, total)


@lru_cache(maxsize=4096)
def kl_bound(mean: float, count: int, level: float, end: float) -> float:
    """The rate furthest towards `end` (0 or 1) with count x KL(mean, rate) <= level."""

    def excess(rate: float) -> float:
        return count * (rel_entr(mean, rate) + rel_entr(1 - mean, 1 - rate)) - level

    edge = abs(end - 1e-9)
    return end if excess(edge) <= 0 else brentq(excess, mean, edge, xtol=1e-4)


class Search:
    def __init__(self, holds: Callable[[Tensor], Tensor], total: int, budget: int) -> None:
        """`holds` tells for switches [N, total] whether the prediction stays [N]."""
        self._holds, self._total, self._left = holds, total, budget
        self._per_level = max((budget - PROOF) // 8, 2 * _ROUND)
        self._kept = self._forced = torch.zeros(0, total, dtype=torch.bool)
        self._held = torch.zeros(0, dtype=torch.bool)

    def run(self) -> Anchor:
        """Coverage halves with every region, so the first size that passes covers the most."""
        beam: list[Regions] = [()]
        attempts = _ATTEMPTS
        while len(beam[0]) < self._total and self._left >= _ROUND:
            beam = self._best_extensions(beam)
            if attempts and self._left >= PROOF and self._estimate(beam[0])[0] >= PRECISION:
                attempts -= 1
                if self._prove(beam[0]):
                    return Anchor(beam[0], 1.0, proven=True)
            elif self._left < PROOF and self._estimate(beam[0])[0] >= PRECISION:
                break
        return Anchor(beam[0], self._estimate(beam[0])[0], proven=False)

    def _best_extensions(self, beam: list[Regions]) -> list[Regions]:
        unique = {
            frozenset((*regions, new)): (*regions, new)
            for regions in beam
            for new in range(self._total)
            if new not in regions
        }
        stop = max(self._left - self._per_level, 0)
        # A sample of the parent also tries half of its extensions, so those come first.
        self._sample(beam[0], max(_ROUND, (self._left - stop) * 3 // 4 // _ROUND * _ROUND))
        level = math.log(len(unique) / DELTA)
        while True:
            estimates = {each: self._estimate(each) for each in unique.values()}
            lower = {each: kl_bound(*pair, level, 0) for each, pair in estimates.items()}
            ranked = sorted(lower, key=lower.__getitem__, reverse=True)
            if len(ranked) <= _BEAM or self._left - stop < _ROUND:
                return ranked[:_BEAM]
            upper = {each: kl_bound(*estimates[each], level, 1) for each in ranked[_BEAM:]}
            weakest, challenger = ranked[_BEAM - 1], max(upper, key=upper.__getitem__)
            if upper[challenger] - lower[weakest] < _TOLERANCE:
                return ranked[:_BEAM]
            self._test([weakest, challenger] * (_ROUND // 2))

    def _prove(self, regions: Regions) -> bool:
        """In growing rounds, since most anchors that fail do so early."""
        rounds = (_ROUND, 2 * _ROUND, PROOF - 3 * _ROUND)
        return all(self._sample(regions, count).all() for count in rounds)

    def _estimate(self, regions: Regions) -> tuple[float, int]:
        """From every sample that could have been drawn for these regions."""
        flags = _flags(regions, self._total)
        fair = self._kept[:, flags].all(1) & ~self._forced[:, ~flags].any(1)
        count = int(fair.sum())
        return int(self._held[fair].sum()) / max(count, 1), count

    def _sample(self, regions: Regions, count: int) -> Tensor:
        return self._test([regions] * count)

    def _test(self, candidates: list[Regions]) -> Tensor:
        forced = torch.stack([_flags(each, self._total) for each in candidates])
        kept = forced | draw((), len(forced), self._total)
        held = self._holds(kept)
        self._left -= len(kept)
        self._forced, self._kept = torch.cat([self._forced, forced]), torch.cat([self._kept, kept])
        self._held = torch.cat([self._held, held])
        return held


def _flags(regions: Regions, total: int) -> Tensor:
    return torch.tensor([region in regions for region in range(total)])
