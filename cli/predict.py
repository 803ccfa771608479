"""Classify and explain image files. When piped, it writes one JSON reply a line."""

import json
import shutil
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from protolens.cli import arguments
from protolens.cli.output import note, percent, print_table, printable

if TYPE_CHECKING:
    from protolens.schemas.reply import Reply


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_bundle(parser)
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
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
    parser.add_argument("--json", action="store_true", help="JSON Lines on a terminal too")
    parser.add_argument("--render", type=Path, metavar="DIR", help="draw each explanation as a PNG")
    parser.add_argument("--overwrite", action="store_true", help="replace existing PNGs in DIR")


def run(args: Namespace) -> int:
    from protolens.cli.rendering import picture_paths
    from protolens.data.listing import find_images
    from protolens.models import load
    from protolens.runtime.parallel import in_order
    from protolens.runtime.storage import whole_file
    from protolens.schemas.errors import ErrorReply, UserError
    from protolens.schemas.reply import Options, Reply

    files = [
        file for path in args.images for file in (find_images(path) if path.is_dir() else [path])
    ]
    if not files:
        raise UserError(f"There are no images in {', '.join(map(str, args.images))}.")
    pictures: list[Path | None] = [None] * len(files)
    if args.render:
        pictures = [*picture_paths(files, args.images, args.render, args.overwrite)]
    model = load(args.bundle, engine=args.engine, precision=args.precision)
    options = {name: getattr(args, name) for name in Options.model_fields}
    model.runtime.explainer.check(Options(**options))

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
        if args.json or not on_screen:
            print(json.dumps({"file": str(file), **drawn, **reply.model_dump()}))
        elif isinstance(reply, Reply):
            _show(file, reply, in_full=len(files) == 1)
    if args.render and args.render.is_dir():
        note(f"The pictures are in {args.render}.")
    return int(failed)


def _show(file: Path, reply: Reply, in_full: bool) -> None:
    from protolens.runtime.explain.kinds import word

    unfamiliar = "" if reply.familiar else ", unfamiliar image"
    print(printable(f"{file}: {reply.label} ({percent(reply.probability)}{unfamiliar})"))
    if reply.sentence:
        print(printable(f"Generated, and may be wrong: {reply.sentence}"))
    if not in_full:
        return
    print(printable(reply.summary))
    wording = word(reply)
    table = wording.explanation
    rows = [
        (f"{number}. {row.title}", row.value, row.detail, row.remark, row.note)
        for number, row in enumerate(table.rows, 1)
    ]
    totals = [(row.title, row.value, "", "", "") for row in table.totals]
    print(printable(table.heading))
    print_table(("",) * 5, [*rows, *totals])
    print()
    print_table(("rows", "box"), [(place.label, list(place.box)) for place in table.places])
    print(textwrap.fill(table.seen, shutil.get_terminal_size().columns))
    if reply.contrast and wording.why_not:
        print(printable(f"Why not {reply.contrast.label}? {wording.why_not}"))
