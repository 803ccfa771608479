"""Network dissection: name each unit and prototype by the concept whose masks it overlaps."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from protolens.audit.annotations import Masks
from protolens.audit.placing import heat_maps
from protolens.audit.sample import Case
from protolens.audit.subject import Subject
from protolens.runtime.parallel import progress
from protolens.schemas.audit import Detector, Dissection

RECORD = "dissection.json"
_TOP_SHARE, _LEAST_IOU = 0.005, 0.04
_SIDE = 56


def thresholds(maps: list[Tensor]) -> Tensor:
    """[V]: what the top 0.5% of each detector's cells reach, over maps [V, s, s]."""
    count = max(round(_TOP_SHARE * len(maps) * maps[0][0].numel()), 1)
    top = maps[0].new_zeros(len(maps[0]), 0)
    for each in maps:
        top = torch.cat([top, each.flatten(1)], 1)
        top = top.topk(min(count + 1, top.shape[1])).values
    return top[:, -1].float()


def overlaps(maps: list[Tensor], masks: list[Tensor], flat: bool = False) -> Tensor:
    """IoU [V, Q] of thresholded maps [V, s, s] with masks [Q, h, h], summed before dividing.

    `flat` maps have one value for each region. A region that reaches the threshold counts whole.
    """
    limits, mode = thresholds(maps)[:, None], "nearest-exact" if flat else "bilinear"
    if flat:
        limits = limits.nextafter(limits - 1)
    shared = either = torch.zeros(())
    for own, concepts in progress(zip(maps, masks, strict=True), "Comparing", len(maps)):
        # Upsampling never raises a value, so most detectors can be passed over.
        rows = (own.flatten(1) > limits).any(1)
        active = torch.zeros(len(own), concepts[0].numel())
        if rows.any():
            large = functional.interpolate(own[None, rows].float(), concepts.shape[-1], mode=mode)[
                0
            ]
            active[rows] = (large.flatten(1) > limits[rows]).float()
        concepts = concepts.flatten(1).float()
        both = active @ concepts.T
        shared, either = shared + both, either + active.sum(1, True) + concepts.sum(1) - both
    return shared / either.clamp(min=1)


def dissect(subject: Subject, cases: list[Case], masks: Masks) -> Dissection:
    """The units are the channels of the backbone's last map of the whole photo. One pass each."""
    channels: list[Tensor] = []
    heat: list[Tensor] = []
    with subject.showing_progress("Dissecting", len(cases)):
        for start in range(0, len(cases), subject.batch):
            images = torch.cat([case.image for case in cases[start : start + subject.batch]])
            regions = subject.regions(images)
            features = subject.features(images, regions=regions)
            channels += subject.as_maps(features)[:, -1].half().contiguous().cpu()
            matched = zip(subject.match(features).maps, regions, strict=True)
            heat += (heat_maps(subject, *each).half().contiguous() for each in matched)
    concepts = [torch.from_numpy(masks.read(case.file, _SIDE)) for case in cases]
    flat = subject.chooser is not None
    ious = torch.cat([overlaps(channels, concepts), overlaps(heat, concepts, flat)])
    units = subject.network.backbone.channels
    ids = [*range(units), *(each.id for each in subject.record.prototypes)]
    named = [
        Detector(
            id=id_,
            concept=masks.parts[int(np.argmax(row))] if max(row) > _LEAST_IOU else None,
            iou=max(row),
            ious=dict(zip(masks.parts, row, strict=True)),
        )
        for id_, row in zip(ids, ious.double().round(decimals=4).tolist(), strict=True)
    ]
    return Dissection(photos=len(cases), units=named[:units], prototypes=named[units:])
