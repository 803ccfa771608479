"""Measure a bundle's accuracy on labelled photos that it was not trained on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from protolens.cli import arguments
from protolens.cli.output import percent, print_table, printable

if TYPE_CHECKING:
    from protolens.schemas.evaluation import ReviewFigures


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    arguments.add_data(parser)
    arguments.add_engine(parser)
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--rows", type=Path, metavar="FILE", help="write a CSV row for each photo")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing FILE")


def run(args: Namespace) -> None:
    from protolens.evaluation import evaluate
    from protolens.models import load
    from protolens.runtime.intervals import describe_accuracy
    from protolens.runtime.review import describe_review, describe_rule

    model = load(args.bundle, engine=args.engine, precision=args.precision)
    result = evaluate(model, args.data, rows=args.rows, overwrite=args.overwrite)
    if args.json:
        print(result.model_dump_json())
        return
    print_table(
        ("class", "photos", "recall", "precision"),
        [
            (each.label, each.count, percent(each.recall), percent(each.precision))
            for each in result.classes
        ],
    )
    if result.confusions:
        print()
        print_table(
            ("commonest confusions", "taken for", "times"),
            [tuple(dict(each).values()) for each in result.confusions],
        )
    _show_trades(result.review, len(result.promise.max_miss) if result.promise else 0)
    print("", *map(printable, describe_rule(model.runtime.sidecar.calibration)), sep="\n")
    print(describe_review(result.review))
    print(
        f"\nAccuracy {describe_accuracy(result.accuracy, result.count, result.interval)}.\n"
        f"Split: {result.split}; {result.engine} {result.precision}.\n"
        f"Mean over classes {percent(result.balanced_accuracy)}, "
        f"calibration error {result.calibration_error:.3f}, familiar {percent(result.familiar)}."
    )


def _show_trades(figures: ReviewFigures, promised: int) -> None:
    """Misses for the promised labels, which come first, or else for the commonest wrong one."""
    print()
    print_table(
        ("review under", "reviewed", "errors in the rest"),
        [
            (_limit(each.below, each is figures), percent(each.reviewed), percent(each.error))
            for each in (*figures.trade, figures)
        ],
    )
    for misses in figures.misses[: promised or 1]:
        print()
        print_table(
            (f"review {misses.label} under", "others that pass as it", "false alarms"),
            [
                (
                    _limit(each.below, each is misses),
                    percent(each.missed),
                    percent(each.false_alarms),
                )
                for each in (*misses.trade, misses)
            ],
        )


def _limit(probability: float, in_use: bool) -> str:
    return f"{probability:.3f} (this bundle)" if in_use else f"{probability:.2f}"
