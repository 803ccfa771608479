"""Write a run's global explanation, figures and worst mistakes as one HTML file."""

from argparse import ArgumentParser, Namespace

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
    html = build_report(trained, trained.photos(args.data), args.run.resolve().name)
    with whole_file(args.out) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")
    note(
        f"Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB). It holds whole training and "
        "validation photos: share it only with those who may see them."
    )
