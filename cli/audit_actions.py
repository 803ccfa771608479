"""What each action of `audit` does. Importing this loads torch."""

from argparse import Namespace
from collections import Counter

from pydantic import ValidationError

from protolens.audit import attribution, dissection
from protolens.audit import dream as dreaming
from protolens.audit import tcav as concepts
from protolens.audit.annotations import Masks
from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.sample import Sampler
from protolens.audit.subject import Subject
from protolens.audit.targets import class_target, named_target
from protolens.cli.output import note, print_table, printable
from protolens.data.listing import list_photos
from protolens.runtime.storage import check_free, whole_folder
from protolens.schemas.audit import Settings
from protolens.schemas.errors import UserError, describe
from protolens.training.runs import Run

_MOST_CLASSES = 20


def attribute(args: Namespace) -> None:
    names = METHOD_NAMES if args.method == "all" else (args.method,)
    attribution.check_writable(names, args.out, args.overwrite)
    settings, subject = settings_of(args), subject_of(args)
    target = named_target(subject, args.label, args.prototype)
    record = attribution.write_attributions(subject, args.image, names, target, settings, args.out)
    note(*record.refused.values())
    note(*(f"{each.method}: {each.caution}" for each in record.maps if each.caution))
    explained = f"{record.target.kind} {record.target.name}"
    print(printable(f"Predicted: {record.predicted}. Explained: {explained}."))
    print_table(
        ("method", "passes", "seconds"),
        [(each.method, each.passes.total, f"{each.seconds:.2f}") for each in record.maps],
    )
    note(f"Wrote {args.out / args.method}.png and the files beside it.")


def tcav(args: Namespace) -> None:
    check_free(args.out, concepts.RECORD, args.overwrite)
    examples = concepts.find_concepts(args.concepts)
    others = concepts.find_examples(args.random) if args.random else []
    subject = subject_of(args)
    if not args.label and len(subject.record.labels) > _MOST_CLASSES:
        raise UserError(f"The run has {len(subject.record.labels)} classes. Choose with --label.")
    classes = [class_target(subject, label) for label in args.label or subject.record.labels]
    seed = settings_of(args).seed
    result = concepts.run_tcav(subject, examples, classes, others, args.photos, seed)
    with whole_folder(args.out, concepts.RECORD, args.overwrite) as draft:
        (draft / concepts.RECORD).write_text(result.model_dump_json(indent=1), encoding="utf-8")
    rows = [
        (
            *(each.label, each.concept, f"{each.score:.2f}", f"{each.random_score:.2f}"),
            *(f"{each.alignment:+.3f}", f"{each.p_value:.3f}"),
            ("for" if each.alignment > 0 else "against") if each.significant else "not proven",
        )
        for each in result.tests
    ]
    print_table(("class", "concept", "TCAV", "random sets", "alignment", "p", "verdict"), rows)
    note(f"Wrote {args.out / concepts.RECORD}.")


def dissect(args: Namespace) -> None:
    check_free(args.out, dissection.RECORD, args.overwrite)
    listing = list_photos(args.measured)
    masks, subject = Masks(args.masks, listing.root), subject_of(args)
    sampler = Sampler(subject, listing, args.seed, masks.covers)
    result = dissection.dissect(subject, sampler.at_random(args.photos), masks)
    with whole_folder(args.out, dissection.RECORD, args.overwrite) as draft:
        (draft / dissection.RECORD).write_text(result.model_dump_json(indent=1), encoding="utf-8")
    units, prototypes = (
        Counter(each.concept for each in group) for group in (result.units, result.prototypes)
    )
    rows: list[tuple[object, ...]] = []
    for part in masks.parts:
        best = max(result.prototypes, key=lambda each: each.ious[part])
        rows.append((part, units[part], prototypes[part], best.id, f"{best.ious[part]:.2f}"))
    rows.append(("(unnamed)", units[None], prototypes[None], "", ""))
    print_table(("concept", "units", "prototypes", "best prototype", "its IoU"), rows)
    note(*sampler.notes, f"Wrote {args.out / dissection.RECORD}, from {result.photos} photos.")


def dream(args: Namespace) -> None:
    check_free(args.out, dreaming.RECORD, args.overwrite)
    settings, subject = settings_of(args), subject_of(args)
    target = named_target(subject, args.label, args.prototype, args.unit)
    assert target is not None
    picture, record = dreaming.dream(subject, target, settings)
    with whole_folder(args.out, dreaming.RECORD, args.overwrite) as draft:
        picture.save(draft / dreaming.PICTURE)
        (draft / dreaming.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
    print(
        printable(
            f"The score of {target.kind} {record.target.name} went from {record.start_score:.2f} "
            f"to {record.score:.2f}. The model takes the picture for {record.predicted}."
        )
    )
    note(f"Wrote {args.out / dreaming.PICTURE}.")


def subject_of(args: Namespace) -> Subject:
    return Subject(Run.open(args.run), args.data, half=args.precision == "bfloat16")


def settings_of(args: Namespace) -> Settings:
    given = {name: getattr(args, name, None) for name in Settings.model_fields}
    try:
        return Settings.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise UserError(f"--{describe(error.errors())}.") from error
