"""Write a run's global explanation, figures and worst mistakes as one HTML file."""

import re
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

from protolens.cli import arguments
from protolens.cli.output import note


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_out(parser, "FILE.html")


def run(args: Namespace) -> None:
    from protolens.audit.report import build_report
    from protolens.runtime.storage import check_writable, whole_file
    from protolens.schemas.errors import UserError
    from protolens.training.loop.device import pick_device
    from protolens.training.runs import Run

    if args.out.is_dir():
        raise UserError(f"{args.out} is a folder. Give --out a file name, such as report.html.")
    if args.out.exists() and not args.overwrite:
        raise UserError(f"{args.out} exists. Choose another --out, or add --overwrite.")
    check_writable(args.out)
    trained = Run.open(args.run)
    trained.network.to(pick_device())
    name, photos = args.run.resolve().name, trained.photos(args.data)
    html = build_report(trained, photos, name, _revise_arguments(args.run, args.data))
    with whole_file(args.out) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")
    note(
        f"Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB). It holds whole training and "
        "validation photos: share it only with those who may see them."
    )


def _revise_arguments(run: Path, data: Path | None) -> list[str]:
    """As they were typed, with an --out beside the run that is still free."""
    folder = run if run.name not in ("", "..") else run.resolve()
    stem = re.sub(r"-\d$", "", folder.name)
    outs = (folder.with_name(f"{stem}-{number}") for number in count(2))
    paths = [folder, next(out for out in outs if not out.exists()), *filter(None, [data])]
    first, out, *moved = (f"./{each}" if str(each)[0] == "-" else str(each) for each in paths)
    return [first, "--out", out, *(["--data", *moved] if moved else [])]
