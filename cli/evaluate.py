"""Measure a bundle's accuracy on labelled photos that it was not trained on."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import percent, print_table


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    arguments.add_data(parser)
    arguments.add_engine(parser)
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")


def run(args: Namespace) -> None:
    from protolens.evaluation import evaluate
    from protolens.models import load
    from protolens.runtime.intervals import describe_accuracy

    result = evaluate(load(args.bundle, engine=args.engine, precision=args.precision), args.data)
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
    print(
        f"\nAccuracy {describe_accuracy(result.accuracy, result.count, result.interval)}.\n"
        f"Split: {result.split}; {result.engine} {result.precision}.\n"
        f"Mean over classes {percent(result.balanced_accuracy)}, "
        f"calibration error {result.calibration_error:.3f}, familiar {percent(result.familiar)}."
    )
