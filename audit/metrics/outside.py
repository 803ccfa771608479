"""What a change outside sealed boxes can still do: to the choice of boxes, and to the label."""

import torch
from torch import Tensor

from protolens.audit.methods.base import blend
from protolens.audit.metrics.intervals import mean_of, share_of
from protolens.audit.metrics.misalignment import Answers, Attack, distract, outside
from protolens.audit.subject import Subject
from protolens.schemas.audit import OutsideChange, OutsideChanges


def change_outside(subject: Subject, before: Answers, attack: Attack, effort: float) -> Tensor:
    """[3 changes, 3 effects, N], in the order of `OutsideChanges` and `OutsideChange`."""
    greyed = blend(before.images, 1 - outside(subject, before, before.boxes), subject.grey)
    distracted = distract(subject, before, before.boxes, effort)
    changes = (
        (before.boxes, Answers.to(subject, greyed)),
        (before.boxes, Answers.to(subject, distracted)),
        (attack.protected, attack.after),
    )
    old, effects = _in_boxes(subject, before.images, before.regions), []
    for protected, after in changes:
        moved = (_in_boxes(subject, after.images, before.regions) - old).abs().amax(2)
        same = (before.regions[:, :, None] == after.regions[:, None]).all(3)
        still_used = (same & after.boxes[:, None]).any(2)
        dropped, relabelled = (protected & ~still_used).any(1), before.labels != after.labels
        effects.append(torch.stack([(moved * protected[:, :-1]).amax(1), dropped, relabelled]))
    return torch.stack(effects).cpu()


def summarise_outside(effects: Tensor) -> OutsideChanges:
    grey, aimed, aimed_at_one = (
        OutsideChange(
            similarity_change=mean_of(similarity, 0),
            box_dropped=share_of(dropped),
            label_changed=share_of(relabelled),
        )
        for similarity, dropped, relabelled in effects.tolist()
    )
    return OutsideChanges(grey=grey, aimed=aimed, aimed_at_one=aimed_at_one)


def _in_boxes(subject: Subject, images: Tensor, regions: Tensor) -> Tensor:
    """[N, R - 1, P]: every similarity in these chosen regions, encoded afresh."""
    features = subject.encode(subject.views(images, regions)[:, :-1])
    return subject.match(features, looks=features.shape[1]).maps
