"""What `audit score` does and prints. Importing this loads torch."""

from argparse import Namespace
from dataclasses import fields

from protolens.audit import metrics
from protolens.audit.annotations import Annotations, Keypoints, Masks
from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.metrics.plan import PLANS, Plan, choose_plan, contestants
from protolens.audit.metrics.tables import tables
from protolens.audit.metrics.verdict import verdict
from protolens.cli.audit_actions import settings_of, subject_of
from protolens.cli.output import note, print_table
from protolens.data.listing import list_photos
from protolens.runtime.storage import check_free


def score(args: Namespace) -> None:
    check_free(args.out, metrics.RECORD, args.overwrite)
    settings, listing = settings_of(args), list_photos(args.measured)
    annotations: Annotations | None = None
    if args.masks:
        annotations = Masks(args.masks, listing.root)
    elif args.keypoints:
        annotations = Keypoints(args.keypoints, listing.root)
    subject, names = subject_of(args), args.method or METHOD_NAMES
    given = {each.name: getattr(args, each.name) for each in fields(Plan)}
    plan = choose_plan(subject, names, **given)
    passes = plan.passes(contestants(subject, names)).total
    note(f"Scoring with {_options(plan)}, which takes up to {passes:,} passes.")
    if plan != PLANS[0] and None in given.values():
        note(f"A full audit has {_options(PLANS[0])}.")
    card = metrics.write_scores(
        subject, listing, annotations, names, plan, settings, args.out, args.overwrite
    )
    note(*card.notes, *card.refused.values())
    for header, rows in tables(card, brief=True):
        print_table(header, rows)
        print()
    answer, caveats = verdict(card)
    print(answer, *caveats, sep="\n")
    note(f"Wrote {args.out / metrics.PAGE} and {metrics.RECORD}.")


def _options(plan: Plan) -> str:
    return " ".join(f"--{name} {value:g}" for name, value in vars(plan).items())
