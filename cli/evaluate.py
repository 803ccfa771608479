"""Measure a bundle's accuracy on labelled photos that it was not trained on."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import note, percent, print_table


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    arguments.add_data(parser)
    arguments.add_engine(parser)
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")


def run(args: Namespace) -> None:
    from protolens.data.listing import list_photos
    from protolens.runtime.evaluation import evaluate
    from protolens.runtime.model import Model

    listing = list_photos(args.data)
    note(*listing.notes)
    splits = {photo.split for photo in listing.photos}
    split = next(each for each in ("test", "val", "train") if each in splits)
    photos = [
        (listing.root / each.path, each.label) for each in listing.photos if each.split == split
    ]
    model = Model(args.bundle, args.engine, args.precision)
    result = evaluate(model, photos, "all" if split == "train" else split, note)
    note(*(f"Not scored, as {reason}: {count}." for reason, count in result.left_out.items()))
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
        f"\nAccuracy {percent(result.accuracy)} on {result.count} photos (split: {result.split}; "
        f"{result.engine} {result.precision}).\n"
        f"Mean over classes {percent(result.balanced_accuracy)}, "
        f"calibration error {result.calibration_error:.3f}, familiar {percent(result.familiar)}."
    )
