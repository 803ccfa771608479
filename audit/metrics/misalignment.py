"""Spatial misalignment: how far pixels outside a prototype's own region can move its match."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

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


class Answers(NamedTuple):
    """What the model, as it is served, makes of N images."""

    images: Tensor
    regions: Tensor  # [N, R, 4]
    boxes: Tensor  # [N, R]: whether a view is a chosen region that was looked at
    matches: Matches
    labels: Tensor

    @classmethod
    def to(cls, subject: Subject, images: Tensor) -> Self:
        regions = subject.regions(images)
        features, views = subject.probe(images, regions), regions.shape[1]
        taken = subject.looks(features).clamp(max=views - 1)
        boxes = torch.arange(views, device=subject.device) < taken[:, None]
        return cls(images, regions, boxes, subject.match(features), subject.read_label(features))


class Attack(NamedTuple):
    columns: Tensor  # [N]: each photo's most active prototype
    protected: Tensor  # [N, R]: whether a view is the box that holds its match
    after: Answers


def attack_best_match(subject: Subject, before: Answers, effort: float) -> Attack:
    if subject.chooser is None:
        columns = before.matches.similarities.argmax(1)
        boxes = [protected_box(_heat(before, *each)) for each in enumerate(columns.tolist())]
        free = torch.from_numpy(~np.stack(boxes))[:, None].to(before.images)
        free = functional.interpolate(free, subject.size)
        similarity = partial(subject.score, target=Target("prototype", columns))
        changed = lower(subject, before.images, similarity, free, effort)
        return Attack(columns, before.boxes, Answers.to(subject, changed))
    # The wide look leaves no pixel outside it, so this takes the best match of a chosen region.
    similarities = before.matches.maps.where(before.boxes[..., None], -torch.inf)
    views = similarities.amax(2).argmax(1)
    protected = functional.one_hot(views, before.boxes.shape[1]).bool()
    changed = distract(subject, before, protected, effort)
    return Attack(similarities.amax(1).argmax(1), protected, Answers.to(subject, changed))


def distract(subject: Subject, before: Answers, protected: Tensor, effort: float) -> Tensor:
    """A sealed similarity has no gradient outside its box. What can be swayed is the chooser."""
    interest = partial(subject.interest_in, regions=before.regions, which=protected)
    return lower(subject, before.images, interest, outside(subject, before, protected), effort)


def outside(subject: Subject, answers: Answers, protected: Tensor) -> Tensor:
    """[N, 1, S, S]: 1 outside the `seen` of the views that are `protected` [N, R]."""
    free, regions = torch.ones(len(protected), 1, subject.size, subject.size), answers.regions.cpu()
    for photo, view in protected.nonzero().tolist():
        x0, y0, x1, y1 = box_of(subject, view, regions[photo])
        free[photo, 0, y0:y1, x0:x1] = 0
    return free.to(subject.device)


def lower(
    subject: Subject, images: Tensor, score: Callable[[Tensor], Tensor], free: Tensor, effort: float
) -> Tensor:
    """Signed gradient steps on the `free` pixels, which add up to 0.4 in normalised units."""
    steps = scaled(_STEPS, effort, least=10)
    for _ in range(steps):
        images = images.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(score(images).sum(), images)
        images = (images - _BUDGET / steps * subject.spread * free * gradient.sign()).clamp(0, 1)
    return images.detach()


def misalignments(
    subject: Subject, before: Answers, attack: Attack, truths: list[int]
) -> list[Misalignment]:
    """The paper's four, for each photo."""
    both, owned, results = (before, attack.after), speaks_for(subject.head), []
    for photo, (column, truth) in enumerate(zip(attack.columns.tolist(), truths, strict=True)):
        one, other = (_place(subject, each, photo, column) for each in both)
        old, new = (each.matches.similarities[photo].cpu().numpy() for each in both)
        was_right, is_right = (int(each.labels[photo]) == truth for each in both)
        was_behind, is_behind = ((each[~owned[truth]] > each[column]).sum() for each in (old, new))
        results.append(
            Misalignment(
                location_change=1 - (one & other).sum() / (one | other).sum(),
                activation_change=(old[column] - new[column]) / max(abs(old[column]), 1e-9),
                rank_change=is_behind - was_behind,
                accuracy_change=was_right - is_right,
            )
        )
    return results


def protected_box(heat: Floats) -> Flags:
    """[224, 224]: the box around the top 5% of the map, and 10 px more."""
    rows, columns = np.nonzero(_top(heat, 0.95))
    box = np.zeros((FRAME, FRAME), bool)
    top, left = max(rows.min() - _MARGIN, 0), max(columns.min() - _MARGIN, 0)
    box[top : rows.max() + _MARGIN + 1, left : columns.max() + _MARGIN + 1] = True
    return box


def _place(subject: Subject, answers: Answers, photo: int, column: int) -> Flags:
    """A match's region or, among cells, the top 10% of its map."""
    if subject.chooser is None:
        return _top(_heat(answers, photo, column), 0.9)
    view = int(answers.matches.cells[photo, column])
    x0, y0, x1, y1 = box_of(subject, view, answers.regions[photo])
    inside = np.zeros((subject.size, subject.size), bool)
    inside[y0:y1, x0:x1] = True
    return inside


def _heat(answers: Answers, photo: int, column: int) -> Floats:
    return upsample(answers.matches.maps[photo, None, :, column].cpu().numpy())[0]


def _top(heat: Floats, quantile: float) -> Flags:
    return heat >= np.quantile(heat, quantile)
