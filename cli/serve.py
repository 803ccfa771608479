"""Serve bundles over HTTP. Each flag can also be a PROTOLENS_* variable. SIGHUP reloads."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from protolens.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "bundles",
        type=Path,
        nargs="*",
        metavar="BUNDLE",
        help="a folder, or a tag that `store` gave; the first is the default",
    )
    arguments.add_address(parser)
    arguments.add_engine(parser)
    parser.add_argument(
        "--workers", type=int, help="processes; default: one for each 8 cores or GPU"
    )
    parser.add_argument(
        "--threads", type=int, help="for each worker; default: its share of the cores"
    )
    parser.add_argument(
        "--max-queue", type=int, help="images that a worker holds before it answers 429"
    )
    parser.add_argument(
        "--upload-timeout", type=float, help="seconds that an upload may stall; default: 20"
    )
    parser.add_argument(
        "--keep-alive", type=int, help="seconds that an idle connection stays open; default: 620"
    )
    parser.add_argument(
        "--root-path", metavar="/PREFIX", help="the path below which a proxy serves it"
    )
    parser.add_argument(
        "--cors-origins",
        metavar="ORIGIN,...",
        help="other sites whose pages may call it; default: none",
    )
    help_ = "store the photos that need review here, and take their labels at POST /feedback"
    parser.add_argument("--keep", type=Path, metavar="DIR", help=help_)
    parser.add_argument("--keep-gb", type=float, metavar="GB", help="DIR's size cap; default: 1")
    parser.add_argument("--no-access-log", dest="access_log", action="store_false", default=None)


def run(args: Namespace) -> None:
    from protolens.service.launch import serve
    from protolens.service.settings import Settings, load_settings

    flags = {name: value for name, value in vars(args).items() if name in Settings.model_fields}
    serve(load_settings(**flags | {"bundles": args.bundles or None}))
