"""Print a recipe as TOML, to edit and pass to `train --recipe FILE`."""

from argparse import ArgumentParser, Namespace

from protolens.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_recipe(parser)


def run(args: Namespace) -> None:
    from protolens.training.recipes import load_recipe, to_toml

    recipe = load_recipe(
        args.recipe, args.model, args.height, args.box, backbone=args.backbone, seed=args.seed
    )
    print(to_toml(recipe), end="")
