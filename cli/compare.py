"""Say whether a new bundle is better than an old one. It exits with 3 if the new one is worse."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from protolens.cli import arguments
from protolens.cli.output import percent, print_table, printable

if TYPE_CHECKING:
    from protolens.schemas.comparison import Comparison, Flip

# 1 is any refusal, and 2 a mistake in the command line.
NOT_PASSED = 3
_FLIPS_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD_BUNDLE", help="the one in use")
    parser.add_argument("new", type=Path, metavar="NEW_BUNDLE", help="the one that may replace it")
    arguments.add_data(parser)
    arguments.add_engine(parser)
    help_ = "exit with 3 unless the new one is clearly better"
    parser.add_argument("--must-improve", action="store_true", help=help_)
    help_ = "print every figure, and both replies for each photo that flipped"
    parser.add_argument("--json", action="store_true", help=help_)


def run(args: Namespace) -> int:
    from protolens.comparison import compare
    from protolens.models import load

    old, new = (
        load(each, engine=args.engine, precision=args.precision) for each in (args.old, args.new)
    )
    result = compare(old, new, args.data, must_improve=args.must_improve)
    if args.json:
        print(result.model_dump_json())
    else:
        _show_flips(result.flipped)
        _show_classes(result)
        _show_verdict(result)
    return 0 if result.passed else NOT_PASSED


def _show_flips(flips: list[Flip]) -> None:
    for flip in flips[:_FLIPS_SHOWN]:
        print(printable(f"{flip.file}, a photo of {flip.truth}: {flip.change}"))
        for side, reply in (("old", flip.old), ("new", flip.new)):
            print(printable(f"  {side} ({percent(reply.probability)}): {reply.summary}"))
    if more := len(flips[_FLIPS_SHOWN:]):
        print(f"{more:,} more changed their label. --json lists them all.")
    if flips:
        print()


def _show_classes(result: Comparison) -> None:
    print_table(
        ("class", "photos", "old recall", "new recall", "fixed", "broken", "clearly"),
        [
            (
                *(each.label, each.count, percent(each.old_recall), percent(each.new_recall)),
                *(each.fixed, each.broken, each.verdict * (each.verdict in ("better", "worse"))),
            )
            for each in result.classes
        ],
    )


def _show_verdict(result: Comparison) -> None:
    from protolens.runtime.intervals import describe_accuracy
    from protolens.runtime.review import describe_review

    for side, each in (("Old", result.old), ("New", result.new)):
        accuracy = describe_accuracy(each.accuracy, each.count, each.interval)
        print(f"\n{side}: {accuracy}, in {each.precision}.\n{describe_review(each.review)}")
    print(
        f"\nThe new bundle fixed {result.fixed:,} and broke {result.broken:,}. "
        f"Verdict: {result.verdict} (p = {result.p_value:.2g})."
    )
    if worse := [each.label for each in result.classes if each.verdict == "worse"]:
        print(printable(f"It is clearly worse on: {', '.join(worse)}."))
    print("It passes." if result.passed else "It does not pass.")
