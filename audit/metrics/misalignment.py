"""Spatial misalignment: how far pixels outside a prototype's own region can move its match."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from protolens.audit.methods.base import scaled
from protolens.audit.placing import box_of
from protolens.audit.prototype_scores import FRAME, Flags, speaks_for, upsample
from protolens.audit.subject import Subject, Target
from protolens.runtime.calibration import Floats
from protolens.training.models.head import Matches

_BUDGET, _STEPS, _MARGIN = 0.4, 40, 10


class Misalignment(NamedTuple):
    location_change: float  # PLC
    activation_change: float  # PAC
    rank_change: float  # PRC
    accuracy_change: float  # AC
    sealed_change: float | None = None  # of the region's own similarity
    choice_change: float | None = None  # 1 if the region is no longer chosen


class _Look(NamedTuple):
    regions: Tensor  # [1, R, 4]
    matches: Matches

    @classmethod
    def at(cls, subject: Subject, image: Tensor, regions: Tensor | None = None) -> _Look:
        regions = subject.regions(image) if regions is None else regions
        return cls(regions, subject.match(subject.features(image, regions=regions)))


def misalignment(subject: Subject, image: Tensor, truth: int, effort: float) -> Misalignment:
    """For the most active prototype. Lower effort takes fewer and longer steps."""
    before, steps = _Look.at(subject, image), scaled(_STEPS, effort, 4)
    if subject.chooser is None:
        column = int(before.matches.similarities.argmax())
        free = torch.from_numpy(~protected_box(_heat(before, column))).float()[None, None]
        similarity = partial(subject.score, target=Target("prototype", column))
        changed = lower(
            subject, image, similarity, functional.interpolate(free, subject.size), steps
        )
        return _changes(
            subject, (image, changed), (before, _Look.at(subject, changed)), column, truth
        )

    # The wide look leaves no pixel outside it, so this takes the best match of a chosen region.
    similarities = before.matches.maps[0, :-1]
    region, column = divmod(int(similarities.argmax()), similarities.shape[1])
    corners, free = before.regions[0, region], torch.from_numpy(~_box(subject, before, region))
    # That similarity has no gradient outside `seen`. What can be swayed there is the chooser.
    changed = lower(subject, image, partial(_interest_in, subject, corners), free, steps)
    after, held = _Look.at(subject, changed), _Look.at(subject, changed, before.regions)
    return _changes(subject, (image, changed), (before, after), column, truth)._replace(
        sealed_change=float((similarities - held.matches.maps[0, :-1])[region, column].abs()),
        choice_change=float(not (after.regions[0] == corners).all(1).any()),
    )


def _changes(
    subject: Subject,
    images: tuple[Tensor, Tensor],
    looks: tuple[_Look, _Look],
    column: int,
    truth: int,
) -> Misalignment:
    """The paper's four, of the model as it is served."""
    one, other = (_place(subject, look, column) for look in looks)
    old, new = (look.matches.similarities[0].cpu().numpy() for look in looks)
    was_right, is_right = (subject.predict(image) == truth for image in images)
    foreign = ~speaks_for(subject.head)[truth]
    return Misalignment(
        location_change=1 - (one & other).sum() / (one | other).sum(),
        activation_change=(old[column] - new[column]) / max(abs(old[column]), 1e-9),
        rank_change=(new[foreign] > new[column]).sum() - (old[foreign] > old[column]).sum(),
        accuracy_change=was_right - is_right,
    )


def protected_box(heat: Floats) -> Flags:
    """[224, 224]: the box around the top 5% of the map, and 10 px more."""
    rows, columns = np.nonzero(_top(heat, 0.95))
    box = np.zeros((FRAME, FRAME), bool)
    top, left = max(rows.min() - _MARGIN, 0), max(columns.min() - _MARGIN, 0)
    box[top : rows.max() + _MARGIN + 1, left : columns.max() + _MARGIN + 1] = True
    return box


def lower(
    subject: Subject, image: Tensor, score: Callable[[Tensor], Tensor], free: Tensor, steps: int
) -> Tensor:
    """Signed gradient steps on the `free` pixels, which add up to 0.4 in normalised units."""
    for _ in range(steps):
        image = image.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(score(image).sum(), image)
        image = (image - _BUDGET / steps * subject.spread * free * gradient.sign()).clamp(0, 1)
    return image.detach()


def _interest_in(subject: Subject, corners: Tensor, image: Tensor) -> Tensor:
    """The log of the share of the chooser's interest that lies in the window with these corners."""
    chooser = subject.chooser
    assert chooser is not None
    windows = chooser.windows
    logits = chooser.interest(chooser.glance(windows.whole(subject.pixels(image))))[..., 0]
    cover = windows.cover[(windows.corners[:-1] == corners).all(1)][0]
    return (logits.log_softmax(1) + cover.log()).logsumexp(1)


def _place(subject: Subject, look: _Look, column: int) -> Flags:
    """A match's region or, among cells, the top 10% of its map."""
    if subject.chooser is None:
        return _top(_heat(look, column), 0.9)
    return _box(subject, look, int(look.matches.cells[0, column]))


def _box(subject: Subject, look: _Look, region: int) -> Flags:
    x0, y0, x1, y1 = box_of(subject, region, look.regions[0])
    inside = np.zeros((subject.size, subject.size), bool)
    inside[y0:y1, x0:x1] = True
    return inside


def _heat(look: _Look, column: int) -> Floats:
    return upsample(look.matches.maps[..., column].cpu().numpy())[0]


def _top(heat: Floats, quantile: float) -> Flags:
    return heat >= np.quantile(heat, quantile)
