"""The prototypes' own scores, on a sample of classes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from protolens.audit import prototype_scores as scores
from protolens.audit.annotations import Annotations
from protolens.audit.metrics.contest import with_noise
from protolens.audit.metrics.intervals import mean_of, share_of
from protolens.audit.metrics.misalignment import (
    Answers,
    Misalignment,
    attack_best_match,
    misalignments,
)
from protolens.audit.metrics.outside import change_outside, summarise_outside
from protolens.audit.sample import Case
from protolens.audit.subject import Subject
from protolens.runtime.calibration import Floats
from protolens.runtime.parallel import progress
from protolens.schemas.audit import Estimate, OutsideChanges, PrototypeScores, Settings

_DISTINCT = 5


class Sightings(NamedTuple):
    maps: Floats  # [N, P, U]
    centres: Floats | None  # [N, U, 2] in the frame, if the cells are regions

    def places(self, photos: scores.Indices, prototypes: scores.Indices) -> Floats:
        """[M, 2]. A region has no peak, so its centre stands for one.

        Its own box would hold more parts merely by being large, and the wide look all of them.
        """
        maps = self.maps[photos, prototypes]
        return scores.peaks(maps) if self.centres is None else self.centres[photos, maps.argmax(1)]


def score_prototypes(
    subject: Subject,
    cases: list[Case],
    attacked: list[Case],
    annotations: Annotations | None,
    settings: Settings,
) -> tuple[PrototypeScores, OutsideChanges | None]:
    """`cases` hold whole classes. Only the prototypes that speak for those are scored."""
    owners = scores.speaks_for(subject.head)[[case.truth for case in cases]]
    columns = np.flatnonzero(owners.any(0))
    owners, seen = owners[:, columns], _sightings(subject, cases, columns)
    similarities, distinct = seen.maps.max(2), []
    for photo, asked in enumerate(map(np.flatnonzero, owners)):
        if len(top := asked[np.argsort(-similarities[photo, asked])[:_DISTINCT]]) > 1:
            distinct.append(scores.distinctiveness(seen.places(np.full_like(top, photo), top)))
    by_parts: dict[str, Estimate | None] = dict.fromkeys(("consistency", "stability", "purity"))
    if annotations and len(columns):
        keypoints = np.stack(
            [annotations.places(case.file, case.photo.width, case.photo.height) for case in cases]
        )
        photos, prototypes = np.nonzero(owners)
        places, own = seen.places(photos, prototypes), keypoints[photos]
        noisy = _sightings(subject, cases, columns, settings.seed).places(photos, prototypes)
        by_parts["consistency"] = share_of(scores.consistency(places, own, prototypes))
        by_parts["stability"] = mean_of(scores.stability(places, noisy, own, prototypes), 0, 1)
        best, whose = scores.best_photos(similarities)
        purities = scores.purity(
            seen.places(best, whose), keypoints[best], whose, annotations.parts
        )
        by_parts["purity"] = mean_of(purities, 0, 1)
    aligned, outside = _attack(subject, attacked, settings.effort)
    location, activation, rank, accuracy = zip(*aligned, strict=True)
    summary = PrototypeScores(
        photos=len(cases),
        classes=len({case.truth for case in cases}),
        **by_parts,
        distinctiveness=mean_of(distinct, 0, 1) if distinct else None,
        location_change=mean_of(location, 0, 1),
        activation_change=mean_of(activation),
        rank_change=mean_of(rank),
        accuracy_change=mean_of(accuracy, -1, 1),
    )
    return summary, outside


def _attack(
    subject: Subject, cases: list[Case], effort: float
) -> tuple[list[Misalignment], OutsideChanges | None]:
    aligned, effects = [], []
    for batch, images in _in_batches(subject, cases, subject.gradient_batch, "Testing alignment"):
        before = Answers.to(subject, images)
        attack = attack_best_match(subject, before, effort)
        aligned += misalignments(subject, before, attack, [case.truth for case in batch])
        if subject.chooser is not None:
            effects.append(change_outside(subject, before, attack, effort))
    return aligned, summarise_outside(torch.cat(effects, 2)) if effects else None


def _in_batches(
    subject: Subject, cases: list[Case], size: int, title: str
) -> Iterator[tuple[list[Case], Tensor]]:
    for start in progress(starts := range(0, len(cases), size), title, len(starts), "batch"):
        batch = cases[start : start + size]
        yield batch, torch.cat([case.image.to(subject.device) for case in batch])


def _sightings(
    subject: Subject, cases: list[Case], columns: scores.Indices, noise: int | None = None
) -> Sightings:
    maps: list[Tensor] = []
    regions = []
    for _, images in _in_batches(subject, cases, subject.batch, "Matching prototypes"):
        if noise is not None:
            images = with_noise(subject, images, noise + len(maps))
        regions.append(subject.regions(images))
        maps.append(subject.match(subject.probe(images, regions[-1])).maps.cpu()[..., columns].mT)
    corners = torch.cat(regions).cpu().numpy() * scores.FRAME / subject.size
    centres = (corners[..., :2] + corners[..., 2:]) / 2 if subject.chooser else None
    return Sightings(torch.cat(maps).numpy(), centres)
