"""Print a recipe as TOML, to edit and pass to `train --recipe FILE`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from protolens.cli import arguments

if TYPE_CHECKING:
    from protolens.schemas.recipe import Recipe


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_recipe(parser)


def run(args: Namespace) -> None:
    from protolens.training.recipes import to_toml

    print(to_toml(recipe_from(args)), end="")


def recipe_from(args: Namespace) -> Recipe:
    from protolens.training.recipes import load_recipe

    return load_recipe(args.recipe, args.model, args.height, backbone=args.backbone, seed=args.seed)
