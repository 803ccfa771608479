"""Train an interpretable classifier on labelled photos."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import note, print_stages
from protolens.runs import is_first_rank, train


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_data(parser)
    arguments.add_group(parser)
    arguments.add_recipe(parser)
    parser.add_argument(
        "--device", metavar="NAME", help="cpu, cuda or cuda:N; default: a GPU if any"
    )
    arguments.add_out(parser, "RUN")


def run(args: Namespace) -> None:
    trained = train(**arguments.given(args))
    if is_first_rank():
        print_stages(trained.record)
        note(f"Wrote {args.out}. Next: protolens export {args.out} --out BUNDLE")
