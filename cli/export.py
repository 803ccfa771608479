"""Export a run as a checked bundle: ONNX, a JSON sidecar and patch pictures."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import note, print_measurements


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_out(parser, "BUNDLE")
    parser.add_argument("--name", help="the model's name in replies; default: BUNDLE's folder name")
    parser.add_argument("--no-pictures", action="store_true", help="leave the patch pictures out")
    parser.add_argument("--no-int8", action="store_true", help="skip the int8 graph, to save time")


def run(args: Namespace) -> None:
    from protolens.export.bundling import export_run
    from protolens.training.runs import Run

    trained = Run.open(args.run)
    bundle = export_run(
        trained,
        trained.photos(args.data),
        args.out,
        args.name or args.out.resolve().name,
        pictures=not args.no_pictures,
        int8=not args.no_int8,
        overwrite=args.overwrite,
    )
    print_measurements(bundle.sidecar.accuracy)
    if not args.no_pictures:
        note(
            f"The bundle holds {len(bundle.sidecar.prototypes)} small patches of your training "
            "photos, and no whole photo, file name or EXIF. --no-pictures leaves them out."
        )
    note(f"Wrote {args.out}. Next: protolens serve {args.out}")
