"""Train an interpretable classifier on labelled photos."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from protolens.cli import arguments
from protolens.cli.output import note, print_stages
from protolens.runs import is_first_rank, train


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_data(parser, nargs="+")
    arguments.add_group(parser)
    arguments.add_recipe(parser)
    help_ = "masks that are light on what matters, for some or all of the photos"
    parser.add_argument("--masks", type=Path, metavar="DIR", help=help_)
    parser.add_argument("--normal", metavar="LABEL", help='the class that means "nothing found"')
    help_ = "add DATA to this run's photos, and keep its settings, names and bans"
    parser.add_argument("--from", type=Path, dest="from_run", metavar="RUN", help=help_)
    help_ = "train this many models that decide together; default: 1"
    parser.add_argument("--members", type=int, metavar="N", help=help_)
    parser.add_argument(
        "--device", metavar="NAME", help="cpu, cuda or cuda:N; default: a GPU if any"
    )
    arguments.add_out(parser, "RUN")


def run(args: Namespace) -> None:
    trained = train(**arguments.given(args))
    if is_first_rank():
        print_stages(trained.record)
        note(f"Wrote {args.out}. Next: protolens export {args.out} --out BUNDLE")
