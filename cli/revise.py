"""Name prototypes, or ban bad ones and refit. It writes a new run."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from protolens.cli import arguments
from protolens.cli.output import note, percent, printable

if TYPE_CHECKING:
    from protolens.training.revision.banning import Ban


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_out(parser, "RUN2")
    parser.add_argument(
        "--ban",
        type=int,
        nargs="+",
        action="extend",
        default=[],
        metavar="ID",
        help="replace this prototype and its look-alikes; if it shows a repeated mark, ban that",
    )
    parser.add_argument(
        "--ban-mark",
        action="append",
        default=[],
        metavar="CLASS",
        help="teach the model to ignore the repeated mark that the report shows for this class",
    )
    parser.add_argument(
        "--name",
        type=_naming,
        action="append",
        default=[],
        metavar="ID=TEXT",
        help="call this prototype TEXT; an empty TEXT removes its name",
    )


def _naming(argument: str) -> tuple[int, str]:
    id_, equals, text = argument.partition("=")
    if not equals or not id_.strip().isdecimal():
        raise ArgumentTypeError(f"{argument!r} is not ID=TEXT, such as 12='red crown'")
    return int(id_), text


def run(args: Namespace) -> None:
    from protolens.runtime.storage import check_free
    from protolens.schemas.errors import UserError
    from protolens.training.revision.banning import ban
    from protolens.training.revision.naming import check_ids, rename
    from protolens.training.runs import CURVES, RECORD, Run

    names, banned = dict(args.name), set(args.ban)
    if not (names or banned or args.ban_mark):
        raise UserError("There is nothing to revise. Give --ban, --ban-mark or --name.")
    if both := banned & names.keys():
        raise UserError(f"Prototype {min(both)} is both banned and named. Choose one.")
    if args.out.resolve().is_relative_to(args.run.resolve()):
        raise UserError("A run never changes once written. Choose an --out outside it.")
    check_free(args.out, RECORD, args.overwrite)
    revised = rename(Run.open(args.run), names)
    check_ids(revised.record, banned)
    if banned or args.ban_mark:
        result = ban(revised, revised.photos(args.data), banned, set(args.ban_mark))
        revised = result.run
        _show(result, banned)
    else:
        print(f"Named {len(names)} of the prototypes. The weights and the accuracy are unchanged.")
    revised.save(args.out, args.overwrite, args.run / CURVES)
    note(f"Wrote {args.out}. Next: protolens report {args.out} --out FILE.html")


def _show(result: Ban, asked: set[int]) -> None:
    for old, new in result.replacements.items():
        cause = "is banned" if old in asked else "shows what is banned"
        print(printable(f"Prototype {old} {cause}. In its place: {new.id}, from {new.label}."))
    for mark in result.marks:
        print(printable(f"The mark that repeats in the photos of {mark.entry.label} is banned."))
    record = result.run.record
    print(
        f"Accuracy on {len(record.photos('val'))} validation photos, measured in torch: "
        f"{percent(result.accuracy_before)} before, {percent(result.accuracy_after)} after."
    )
    if record.never_predicted:
        print(printable(f"Never predicted: {', '.join(record.never_predicted)}"))
