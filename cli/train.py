"""Train an interpretable classifier on labelled photos."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from protolens.cli import arguments
from protolens.cli.output import note, print_stages

if TYPE_CHECKING:
    from protolens.data.manifest import Manifest


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_data(parser)
    arguments.add_recipe(parser)
    arguments.add_out(parser, "RUN")


def run(args: Namespace) -> None:
    from protolens.cli.recipe import recipe_from
    from protolens.runtime.storage import check_free
    from protolens.training.loop.device import process_group, rank
    from protolens.training.pipeline import train
    from protolens.training.runs import RECORD

    recipe = recipe_from(args)
    check_free(args.out, RECORD, args.overwrite)
    manifest = read_data(args.data)
    with process_group():
        record = train(manifest, recipe, args.out, args.overwrite).record
        if rank() == 0:
            print_stages(record)
            note(f"Wrote {args.out}. Next: protolens export {args.out} --out BUNDLE")


def read_data(data: Path) -> Manifest:
    from protolens.data.listing import list_photos
    from protolens.data.manifest import build_manifest
    from protolens.schemas.run import photos_in
    from protolens.training.loop.device import pick_device

    manifest = build_manifest(list_photos(data))
    train, val, test = (len(photos_in(manifest.entries, each)) for each in ("train", "val", "test"))
    if os.environ.get("RANK", "0") == "0":
        note(
            *manifest.notes,
            f"{len(manifest.labels)} classes; {train} training, {val} validation and {test} test "
            f"photos. Training on {pick_device().type}.",
        )
    return manifest
