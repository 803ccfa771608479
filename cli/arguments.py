"""Arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any, Final

KINDS: Final = ("tesnet", "prototree")


def given(args: Namespace) -> dict[str, Any]:
    """A command's arguments, for the verb of the Python API that has the same names."""
    return {name: each for name, each in vars(args).items() if name not in ("command", "handler")}


def add_data(parser: ArgumentParser, nargs: str | None = None) -> None:
    help_ = "a folder of class folders or with a table of labels, or such a table"
    parser.add_argument("data", type=Path, metavar="DATA", nargs=nargs, help=help_)


def add_group(parser: ArgumentParser) -> None:
    help_ = "photos in whose paths this finds the same text are related, and are never split"
    parser.add_argument("--group", metavar="REGEX", help=help_)


def add_bundle(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a folder that `export` wrote")


def add_run(parser: ArgumentParser, nargs: str | None = None) -> None:
    help_ = "a folder that `train` wrote"
    parser.add_argument("run", type=Path, metavar="RUN", nargs=nargs, help=help_)
    parser.add_argument("--data", type=Path, help="where the run's photos are, if they have moved")


def add_out(parser: ArgumentParser, metavar: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar=metavar, help="where to write")
    parser.add_argument("--overwrite", action="store_true", help=f"replace an existing {metavar}")


def add_engine(parser: ArgumentParser) -> None:
    help_ = "default: the fastest that passed its checks"
    parser.add_argument("--engine", choices=("cuda", "openvino", "onnxruntime"), help=help_)
    parser.add_argument("--precision", choices=("float32", "bfloat16", "int8"), help=help_)


def add_address(parser: ArgumentParser) -> None:
    parser.add_argument("--host", help="default: 127.0.0.1, this machine only")
    parser.add_argument("--port", type=int, help="default: 3000")


def add_recipe(parser: ArgumentParser) -> None:
    parser.add_argument("--model", choices=KINDS, help="required unless --recipe is a file")
    parser.add_argument("--recipe", default="fast", help="fast (default), paper, or a TOML file")
    parser.add_argument("--backbone", metavar="TIMM_NAME", help="default: DINOv2-S with registers")
    parser.add_argument("--seed", type=int, help="default: 0")
    help_ = (
        "the largest side of a region, such as 0.5 of the photo's; default: chosen on validation"
    )
    parser.add_argument("--box", type=float, metavar="FRACTION", help=help_)
    parser.add_argument("--height", type=int, help="of the paper's full tree; default: 9")
