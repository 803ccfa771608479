"""Classify and explain image files. When piped, it writes one JSON reply a line."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from protolens.cli import arguments
from protolens.cli.output import note


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    help_ = "an image, a folder of them, or a table of their paths"
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help=help_)
    arguments.add_engine(parser)
    parser.add_argument(
        "--alternatives",
        type=int,
        choices=range(101),
        default=3,
        metavar="N",
        help="other labels to list",
    )
    parser.add_argument("--heatmaps", action="store_true", help="add each match's heat map")
    parser.add_argument("--contrast", metavar="LABEL", help="say why this label was not chosen")
    parser.add_argument("--sentence", action="store_true", help="add a generated sentence")
    parser.add_argument("--wording", action="store_true", help="add the reasons as rows of text")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="JSON Lines on a terminal too")
    form.add_argument("--csv", action="store_true", help="a table with a row for each photo")
    parser.add_argument("--render", type=Path, metavar="DIR", help="draw each explanation as a PNG")
    parser.add_argument("--overwrite", action="store_true", help="replace existing PNGs in DIR")


def run(args: Namespace) -> int:
    from protolens.cli.reasons import print_reply
    from protolens.cli.rendering import picture_paths
    from protolens.cli.rows import Rows
    from protolens.models import load
    from protolens.runtime.parallel import in_order
    from protolens.runtime.storage import whole_file
    from protolens.schemas.errors import ErrorReply, UserError
    from protolens.schemas.reply import Options, Reply

    if args.csv and (args.heatmaps or args.contrast or args.wording):
        raise UserError("A table has no place for --heatmaps, --contrast or --wording. Use --json.")
    files = [file for path in args.images for file in _images_in(path)]
    if not files:
        raise UserError(f"There are no images in {', '.join(map(str, args.images))}.")
    pictures: list[Path | None] = [None] * len(files)
    if args.render:
        pictures = [*picture_paths(files, args.images, args.render, args.overwrite)]
    model = load(args.bundle, engine=args.engine, precision=args.precision)
    options = {name: getattr(args, name) for name in Options.model_fields}
    sidecar = model.runtime.sidecar
    options["alternatives"] = min(args.alternatives, len(sidecar.labels) - 1)
    model.runtime.explainer.check(Options(**options))
    names = [*sidecar.labels, *(each.name or "" for each in sidecar.prototypes)]
    rows = Rows(files, names, Options(**options)) if args.csv else None

    def answer(job: tuple[Path, Path | None]) -> Reply | ErrorReply:
        file, picture = job
        try:
            reply = model.predict(file, **options)
        except UserError as error:
            return error.reply()
        if picture:
            with whole_file(picture) as draft:
                draft.write_bytes(reply.png())
        return reply

    on_screen, failed = sys.stdout.isatty(), False
    jobs = list(zip(files, pictures, strict=True))
    replies = in_order(answer, jobs, None if on_screen else "Predicting", model.runtime.threads)
    for (file, picture), reply in zip(jobs, replies, strict=True):
        drawn = {"render": str(picture)} if picture and isinstance(reply, Reply) else {}
        if isinstance(reply, ErrorReply):
            failed = True
            note(f"{file}: {reply.error.message}")
        if rows:
            rows.write(file, reply)
        elif args.json or not on_screen:
            print(json.dumps({"file": str(file), **drawn, **reply.model_dump()}))
        elif isinstance(reply, Reply):
            print_reply(file, reply, in_full=len(files) == 1)
    if args.render and args.render.is_dir():
        note(f"The pictures are in {args.render}.")
    return int(failed)


def _images_in(path: Path) -> list[Path]:
    from protolens.data.listing import find_images
    from protolens.data.path_tables import is_table, read_paths
    from protolens.runtime.images import has_image_header

    if path.is_dir():
        return find_images(path)
    is_listing = is_table(path) and path.is_file() and not has_image_header(path)
    return read_paths(path) if is_listing else [path]
