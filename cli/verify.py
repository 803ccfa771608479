"""Measure a bundle's lower precisions on this host, and record them in its sidecar."""

from argparse import ArgumentParser, Namespace

from cli import arguments
from cli.output import print_measurements


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    arguments.add_data(parser)


def run(args: Namespace) -> None:
    from export.verification import verify
    from runtime.bundle import Bundle
    from training.data.listing import list_photos

    print_measurements(verify(Bundle.open(args.bundle), list_photos(args.data)).sidecar.accuracy)
