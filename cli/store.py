"""Save a bundle to BentoML's model store, and print the tag that `serve` takes."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    parser.add_argument("--tag", help="NAME or NAME:VERSION; default: the bundle's name")


def run(args: Namespace) -> None:
    from protolens.service.model_store import save

    print(save(args.bundle, args.tag))
