"""Show how labelled photos would be read and split, without training."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import printable


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_data(parser)
    arguments.add_group(parser)
    parser.add_argument("--json", action="store_true", help="print everything as JSON")


def run(args: Namespace) -> None:
    from protolens.data.summary import describe_inspection
    from protolens.inspection import inspect

    result = inspect(args.data, args.group)
    if args.json:
        print(result.model_dump_json())
    else:
        print("\n".join(map(printable, describe_inspection(result, in_full=True))))
