"""Measure a bundle's lower precisions on this host, and record them in its sidecar."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import note, print_measurements


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    arguments.add_data(parser)


def run(args: Namespace) -> None:
    from protolens.data.listing import list_photos
    from protolens.export.verification import verify
    from protolens.runtime.bundle import Bundle

    bundle, listing = Bundle.open(args.bundle), list_photos(args.data)
    note(*listing.notes)
    sidecar = verify(bundle, listing).sidecar
    if promise := sidecar.calibration.promise:
        note(f"Its promise was fitted in {', '.join(promise.rules)}, so nothing else is usable.")
    print_measurements(sidecar.accuracy)
