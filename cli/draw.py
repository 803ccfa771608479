"""Write the built-in drawn data set, with part masks and captions."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments
from protolens.cli.output import note


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_out(parser, "FOLDER")
    parser.add_argument("--train", type=int, default=36, help="photos of each class; default: 36")
    parser.add_argument("--test", type=int, default=12, help="photos of each class; default: 12")
    parser.add_argument("--seed", type=int, default=0)


def run(args: Namespace) -> None:
    from protolens.data.drawn import write_drawn_set

    write_drawn_set(args.out, args.train, args.test, seed=args.seed, overwrite=args.overwrite)
    note(f"Wrote {args.out}. Its DATA folder is {args.out / 'images'}.")
