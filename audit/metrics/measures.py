"""What is measured of one map. All maps are first averaged to 28 x 28, so that they compare."""

import numpy as np
import torch
from scipy import ndimage, stats
from torch import Tensor
from torch.nn import functional

from protolens.audit.methods.base import Job, blend, blur, scaled
from protolens.audit.prototype_scores import FRAME, Flags

SIDE = 28
_TOLERANCE = 15


def coarse(values: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(values[None], SIDE)[0]


def ranks(values: Tensor, seed: int) -> Tensor:
    """[28, 28], from 0 for the most important. Ties fall in random patches, not from the top."""
    noise = torch.rand(1, 1, 7, 7, generator=torch.Generator().manual_seed(seed))
    ties = functional.interpolate(noise, SIDE, mode="bicubic").flatten()
    # Averaging leaves rounding errors, which must not break the ties.
    levels = (values / values.abs().max().clamp(min=1e-30)).flatten().round(decimals=6)
    return torch.from_numpy(np.lexsort((ties, -levels)).argsort()).view(SIDE, SIDE)


def curve_steps(effort: float) -> int:
    return scaled(32, effort, least=6)


class Curves:
    """Deletion and insertion for one photo: the area under the class's probability."""

    def __init__(self, job: Job) -> None:
        self._job, self._blurred = job, blur(job.image)
        self._shares = torch.linspace(0, 1, curve_steps(job.effort) + 1)
        ends = torch.cat([job.image, job.subject.grey.expand_as(job.image), self._blurred])
        self._whole, self._grey, self._blur = self._probability(ends).split(1)

    def areas(self, order: Tensor) -> tuple[float, float]:
        """Places turn grey, or come back into a blurred image, in `order` [28, 28]."""
        job = self._job
        first = order < self._shares[1:-1].view(-1, 1, 1, 1) * order.numel()
        masks = functional.interpolate(first.to(job.image), job.subject.size)
        deleted = blend(job.image, 1 - masks, job.subject.grey)
        inserted = blend(job.image, masks, self._blurred)
        deleted, inserted = self._probability(torch.cat([deleted, inserted])).chunk(2)
        return (
            float(torch.trapezoid(torch.cat([self._whole, deleted, self._grey]), self._shares)),
            float(torch.trapezoid(torch.cat([self._blur, inserted, self._whole]), self._shares)),
        )

    def _probability(self, images: Tensor) -> Tensor:
        subject, target = self._job.subject, self._job.target
        odds = [subject.evidence(each, target) for each in images.split(subject.batch)]
        return torch.cat(odds).sigmoid().cpu()


def points_at(order: Tensor, region: Flags) -> bool:
    """Whether the first place of `order` is within 15 px of the region [224, 224]."""
    row, column = (int((each + 0.5) * FRAME / SIDE) for each in divmod(int(order.argmin()), SIDE))
    return bool(region.any() and ndimage.distance_transform_edt(~region)[row, column] <= _TOLERANCE)


def rank_correlation(one: Tensor, other: Tensor) -> float:
    """Spearman's. A flat map agrees with nothing."""
    if one.min() == one.max() or other.min() == other.max():
        return 0.0
    return float(stats.spearmanr(one.flatten(), other.flatten()).statistic)
