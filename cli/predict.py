"""Classify and explain image files. When piped, it writes one JSON reply a line."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cli import arguments
from cli.output import note, percent, print_table, printable

if TYPE_CHECKING:
    from schemas.reply import Reply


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
    parser.add_argument("--json", action="store_true", help="JSON Lines on a terminal too")


def run(args: Namespace) -> int:
    from runtime.images import read_file
    from runtime.model import Model
    from runtime.parallel import in_order
    from schemas.errors import ErrorReply, UserError
    from schemas.reply import Options, Reply
    from training.data.listing import find_images

    files = [
        file for path in args.images for file in (find_images(path) if path.is_dir() else [path])
    ]
    if not files:
        raise UserError(f"There are no images in {', '.join(map(str, args.images))}.")
    model = Model(args.bundle, args.engine, args.precision)
    options = Options(**{name: getattr(args, name) for name in Options.model_fields})
    model.explainer.check(options)

    def answer(file: Path) -> Reply | ErrorReply:
        try:
            return model.predict(read_file(file), options)
        except UserError as error:
            return error.reply()

    on_screen, failed = sys.stdout.isatty(), False
    replies = in_order(answer, files, None if on_screen else "Predicting", model.threads)
    for file, reply in zip(files, replies, strict=True):
        if isinstance(reply, ErrorReply):
            failed = True
            note(f"{file}: {reply.error.message}")
        if args.json or not on_screen:
            print(json.dumps({"file": str(file), **reply.model_dump()}))
        elif isinstance(reply, Reply):
            _show(file, reply, in_full=len(files) == 1)
    return int(failed)


def _show(file: Path, reply: "Reply", in_full: bool) -> None:
    from runtime.explain.matches import describe

    unfamiliar = "" if reply.familiar else ", unfamiliar image"
    print(printable(f"{file}: {reply.label} ({percent(reply.probability)}{unfamiliar})"))
    if not in_full:
        return
    print(printable(reply.summary))
    why = reply.explanation
    if why.kind == "concepts":
        rows = [(each, f"{each.contribution:+.2f}") for each in why.evidence]
    else:
        rows = [(each, "present" if each.present else "absent") for each in why.steps]  # type: ignore[misc]
    print_table(
        ("looks like", "similarity", "adds" if why.kind == "concepts" else "answer", "box"),
        [
            (describe(match.prototype), f"{match.similarity:.2f}", effect, list(match.box))
            for match, effect in rows
        ],
    )
