"""The prototypes' own scores, on a sample of classes."""

import numpy as np
import torch

from protolens.audit import prototype_scores as scores
from protolens.audit.annotations import Annotations
from protolens.audit.metrics.contest import with_noise
from protolens.audit.metrics.intervals import mean_of, share_of
from protolens.audit.metrics.misalignment import misalignment
from protolens.audit.sample import Case
from protolens.audit.subject import Subject
from protolens.runtime.calibration import Floats
from protolens.runtime.parallel import progress
from protolens.schemas.audit import Estimate, PrototypeScores, Settings

_DISTINCT = 5


def score_prototypes(
    subject: Subject,
    cases: list[Case],
    attacked: list[Case],
    annotations: Annotations | None,
    settings: Settings,
) -> PrototypeScores:
    """`cases` hold whole classes. Only the prototypes that speak for those are scored."""
    owners = scores.speaks_for(subject.head)[[case.truth for case in cases]]
    columns = np.flatnonzero(owners.any(0))
    owners, maps = owners[:, columns], _maps(subject, cases, columns)
    distinct = [
        scores.distinctiveness(scores.peaks(own[np.argsort(-own.max(1))[:_DISTINCT]]))
        for own in (each[flags] for each, flags in zip(maps, owners, strict=True))
        if len(own) > 1
    ]
    by_parts: dict[str, Estimate | None] = dict.fromkeys(("consistency", "stability", "purity"))
    if annotations and len(columns):
        keypoints = np.stack(
            [annotations.places(case.file, case.photo.width, case.photo.height) for case in cases]
        )
        photos, prototypes = np.nonzero(owners)
        places, own = scores.peaks(maps[photos, prototypes]), keypoints[photos]
        noisy = scores.peaks(_maps(subject, cases, columns, settings.seed)[photos, prototypes])
        by_parts["consistency"] = share_of(scores.consistency(places, own, prototypes))
        by_parts["stability"] = mean_of(scores.stability(places, noisy, own, prototypes), 0, 1)
        best, whose = scores.best_photos(maps.max(2))
        purities = scores.purity(
            scores.peaks(maps[best, whose]), keypoints[best], whose, annotations.parts
        )
        by_parts["purity"] = mean_of(purities, 0, 1)
    location, activation, rank, accuracy = zip(
        *(
            misalignment(subject, case.image, case.truth, settings.effort)
            for case in progress(attacked, "Testing alignment", len(attacked))
        ),
        strict=True,
    )
    return PrototypeScores(
        photos=len(cases),
        classes=len({case.truth for case in cases}),
        **by_parts,
        distinctiveness=mean_of(distinct, 0, 1) if distinct else None,
        location_change=mean_of(location, 0, 1),
        activation_change=mean_of(activation),
        rank_change=mean_of(rank),
        accuracy_change=mean_of(accuracy, -1, 1),
    )


def _maps(
    subject: Subject, cases: list[Case], columns: scores.Indices, noise: int | None = None
) -> Floats:
    """[N, P, U]."""
    maps = []
    for index, case in enumerate(progress(cases, "Matching prototypes", len(cases))):
        image = case.image if noise is None else with_noise(subject, case.image, noise + index)
        maps.append(subject.match(subject.features(image)).maps[0, :, columns].T.cpu())
    return torch.stack(maps).numpy()
