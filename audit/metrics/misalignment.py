"""Spatial misalignment: how far pixels outside a prototype's own region can move its match."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from protolens.audit.methods.base import scaled
from protolens.audit.prototype_scores import FRAME, Flags, speaks_for, upsample
from protolens.audit.subject import Subject, Target
from protolens.runtime.calibration import Floats

_BUDGET, _STEPS, _MARGIN = 0.4, 40, 10


class Misalignment(NamedTuple):
    location_change: float  # PLC
    activation_change: float  # PAC
    rank_change: float  # PRC
    accuracy_change: float  # AC


def misalignment(subject: Subject, image: Tensor, truth: int, effort: float) -> Misalignment:
    """For the most active prototype. Lower effort takes fewer and longer steps."""
    before = subject.match(subject.features(image))
    column = int(before.similarities.argmax())
    heat = upsample(before.maps[..., column].cpu().numpy())[0]
    free = torch.from_numpy(~protected_box(heat)).float()[None, None]
    free = functional.interpolate(free, subject.size)
    changed = lower(subject, image, Target("prototype", column), free, scaled(_STEPS, effort, 4))
    after = subject.match(subject.features(changed))
    one, other = _top(heat, 0.9), _top(upsample(after.maps[..., column].cpu().numpy())[0], 0.9)
    old, new = (each.similarities[0].cpu().numpy() for each in (before, after))
    foreign = ~speaks_for(subject.head)[truth]
    return Misalignment(
        location_change=1 - (one & other).sum() / (one | other).sum(),
        activation_change=(old[column] - new[column]) / max(abs(old[column]), 1e-9),
        rank_change=(new[foreign] > new[column]).sum() - (old[foreign] > old[column]).sum(),
        accuracy_change=(subject.predict(image) == truth) - (subject.predict(changed) == truth),
    )


def protected_box(heat: Floats) -> Flags:
    """[224, 224]: the box around the top 5% of the map, and 10 px more."""
    rows, columns = np.nonzero(_top(heat, 0.95))
    box = np.zeros((FRAME, FRAME), bool)
    top, left = max(rows.min() - _MARGIN, 0), max(columns.min() - _MARGIN, 0)
    box[top : rows.max() + _MARGIN + 1, left : columns.max() + _MARGIN + 1] = True
    return box


def lower(subject: Subject, image: Tensor, target: Target, free: Tensor, steps: int) -> Tensor:
    """Signed gradient steps on the `free` pixels, which add up to 0.4 in normalised units."""
    for _ in range(steps):
        image = image.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(subject.score(image, target).sum(), image)
        image = (image - _BUDGET / steps * subject.spread * free * gradient.sign()).clamp(0, 1)
    return image.detach()


def _top(heat: Floats, quantile: float) -> Flags:
    return heat >= np.quantile(heat, quantile)
