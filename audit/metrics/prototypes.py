"""The prototypes' own scores, on a sample of classes."""

from typing import NamedTuple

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
) -> PrototypeScores:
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
    location, activation, rank, accuracy, sealed, choice = zip(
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
        sealed_change=mean_of(sealed, 0) if subject.chooser else None,
        choice_change=share_of(choice) if subject.chooser else None,
    )


def _sightings(
    subject: Subject, cases: list[Case], columns: scores.Indices, noise: int | None = None
) -> Sightings:
    maps, regions = [], []
    for index, case in enumerate(progress(cases, "Matching prototypes", len(cases))):
        image = case.image if noise is None else with_noise(subject, case.image, noise + index)
        regions.append(subject.regions(image))
        features = subject.features(image, regions=regions[-1])
        maps.append(subject.match(features).maps[0, :, columns].T.cpu())
    corners = torch.cat(regions).cpu().numpy() * scores.FRAME / subject.size
    centres = (corners[..., :2] + corners[..., 2:]) / 2 if subject.chooser else None
    return Sightings(torch.stack(maps).numpy(), centres)
