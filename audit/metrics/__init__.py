"""`audit score`: the same metrics for all methods, and the prototypes' own scores."""

from collections.abc import Sequence
from pathlib import Path

from protolens.audit.annotations import Annotations
from protolens.audit.methods import prepare, refusal
from protolens.audit.metrics.contest import Contest, summarise
from protolens.audit.metrics.page import PICTURED, render_page
from protolens.audit.metrics.plan import PHOTOS_PER_CLASS, Plan, contestants
from protolens.audit.metrics.prototypes import score_prototypes
from protolens.audit.sample import Sampler
from protolens.audit.subject import Subject
from protolens.data.listing import Listing
from protolens.runtime.storage import whole_folder
from protolens.schemas.audit import Scorecard, Settings

RECORD, PAGE = "score.json", "score.html"


def write_scores(
    subject: Subject,
    listing: Listing,
    annotations: Annotations | None,
    names: Sequence[str],
    plan: Plan,
    settings: Settings,
    out: Path,
    overwrite: bool = False,
) -> Scorecard:
    settings, sound = (
        settings.model_copy(update={"effort": plan.effort}),
        contestants(subject, names),
    )
    sampler = Sampler(subject, listing, settings.seed, annotations.covers if annotations else None)
    cases = sampler.at_random(plan.photos)
    subject.expect(plan.passes(sound).forward)
    contest = Contest(subject, cases, settings, plan.rechecks, annotations)
    contest.expect(sound)
    refused = {name: cause for name in names if (cause := refusal(name, subject))}
    # Helpers need the run's own photos. If those have moved, say so before the long part.
    for name in sound:
        prepare(name, contest.jobs[0])
    tallies = {name: contest.run(name, PICTURED) for name in sound}
    methods = [summarise(name, tally, tallies["random"]) for name, tally in tallies.items()]
    whole_classes = sampler.by_class(plan.classes, PHOTOS_PER_CLASS)
    if annotations is None:
        sampler.notes.append(
            "The pointing game, and the prototypes' consistency, stability and purity, "
            "need --masks or --keypoints."
        )
    prototypes, outside = score_prototypes(subject, whole_classes, cases, annotations, settings)
    card = Scorecard(
        kind=subject.record.kind,
        backbone=subject.record.recipe.backbone,
        split=sampler.split,
        photos=[case.name for case in cases],
        settings=settings,
        precision=subject.precision_name,
        methods=sorted(methods, key=lambda each: -each.faithfulness.mean),
        refused=refused,
        prototypes=prototypes,
        outside=outside,
        notes=sampler.notes,
    )
    labels = [subject.record.labels[job.predicted] for job in contest.jobs]
    page = render_page(card, cases, labels, {name: each.maps for name, each in tallies.items()})
    with whole_folder(out, RECORD, overwrite) as draft:
        (draft / RECORD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        (draft / PAGE).write_text(page, encoding="utf-8")
    return card
