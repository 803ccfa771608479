"""Export a run as a checked bundle: ONNX, a JSON sidecar and patch pictures."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import note, print_measurements
from protolens.runs import export


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_out(parser, "BUNDLE")
    parser.add_argument("--name", help="the model's name in replies; default: BUNDLE's folder name")
    parser.add_argument("--no-pictures", action="store_true", help="leave the patch pictures out")
    parser.add_argument("--no-int8", action="store_true", help="skip the int8 graph, to save time")


def run(args: Namespace) -> None:
    print_measurements(export(**arguments.given(args)).sidecar.accuracy)
    note(f"Wrote {args.out}. Next: protolens serve {args.out}")
