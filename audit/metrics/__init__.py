"""`audit score`: the same metrics for all methods, and the prototypes' own scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from protolens.audit.annotations import Annotations
from protolens.audit.methods import METHODS, prepare, refusal
from protolens.audit.metrics.contest import Contest, summarise
from protolens.audit.metrics.measures import curve_steps
from protolens.audit.metrics.page import PICTURED, render_page
from protolens.audit.metrics.prototypes import score_prototypes
from protolens.audit.sample import Sampler
from protolens.audit.subject import Subject
from protolens.data.listing import Listing
from protolens.runtime.storage import whole_folder
from protolens.schemas.audit import Scorecard, Settings

RECORD, PAGE = "score.json", "score.html"
_PHOTOS_PER_CLASS = 30


@dataclass(frozen=True)
class Sizes:
    photos: int
    rechecks: int
    classes: int


def planned_passes(subject: Subject, names: Sequence[str], sizes: Sizes, effort: float) -> int:
    """At most, for the methods, if no helper network is cached."""
    rechecks = min(sizes.rechecks, sizes.photos)
    return sum(
        METHODS[name].budget(effort).total * (sizes.photos + 2 * rechecks)
        + METHODS[name].training(effort).total * (2 if rechecks else 1)
        + 2 * (curve_steps(effort) - 1) * sizes.photos
        for name in _contestants(subject, names)
    )


def _contestants(subject: Subject, names: Sequence[str]) -> list[str]:
    wanted = dict.fromkeys(("prototype", "random", *names))
    return [name for name in wanted if not refusal(name, subject)]


def write_scores(
    subject: Subject,
    listing: Listing,
    annotations: Annotations | None,
    names: Sequence[str],
    sizes: Sizes,
    settings: Settings,
    out: Path,
    overwrite: bool = False,
) -> Scorecard:
    sampler = Sampler(subject, listing, settings.seed, annotations.covers if annotations else None)
    cases = sampler.at_random(sizes.photos)
    contest = Contest(subject, cases, settings, sizes.rechecks, annotations)
    refused = {name: cause for name in names if (cause := refusal(name, subject))}
    sound = _contestants(subject, names)
    # Helpers need the run's own photos. If those have moved, say so before the long part.
    for name in sound:
        prepare(name, contest.jobs[0])
    tallies = {name: contest.run(name, PICTURED) for name in sound}
    methods = [summarise(name, tally, tallies["random"]) for name, tally in tallies.items()]
    whole_classes = sampler.by_class(sizes.classes, _PHOTOS_PER_CLASS)
    if annotations is None:
        sampler.notes.append(
            "The pointing game, and the prototypes' consistency, stability and purity, "
            "need --masks or --keypoints."
        )
    card = Scorecard(
        kind=subject.record.kind,
        backbone=subject.record.recipe.backbone,
        split=sampler.split,
        photos=[case.name for case in cases],
        settings=settings,
        precision=subject.precision_name,
        methods=sorted(methods, key=lambda each: -each.faithfulness.mean),
        refused=refused,
        prototypes=score_prototypes(subject, whole_classes, cases, annotations, settings),
        notes=sampler.notes,
    )
    labels = [subject.record.labels[job.predicted] for job in contest.jobs]
    page = render_page(card, cases, labels, {name: each.maps for name, each in tallies.items()})
    with whole_folder(out, RECORD, overwrite) as draft:
        (draft / RECORD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        (draft / PAGE).write_text(page, encoding="utf-8")
    return card
