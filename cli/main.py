"""Parsing, dispatch, and turning what a user can fix into one message."""

import argparse
import io
import os
import signal
import sys
from importlib import import_module

COMMANDS = (
    *("up", "inspect", "train", "export", "serve", "store", "predict", "evaluate", "verify"),
    *("compare", "report", "revise", "narrate", "audit", "recipe", "draw"),
)
# The extra that brings each library which a plain install lacks.
_EXTRAS = {
    **dict.fromkeys(("torch", "torchvision", "timm", "safetensors", "scipy", "onnx"), "train"),
    **dict.fromkeys(("onnxscript", "tensorboard", "platformdirs"), "train"),
    **dict.fromkeys(("captum", "skimage", "sklearn"), "audit"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="protolens",
        description="Train, export and serve image classifiers that explain themselves.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"protolens.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(handler=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)

    from protolens.schemas.errors import UserError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Like Ctrl-C, so that a stopped Job also removes what it had half written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return args.handler(args) or 0
    except UserError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        extra = "audit" if args.command == "audit" else extra
        return _fail(
            f"`{args.command}` needs the `{extra}` extra. In a clone of Protolens, run: "
            f"pip install '.[{extra}]'"
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    except KeyboardInterrupt:
        resumes = " The same command resumes the training." * (args.command in ("train", "up"))
        _fail(f"Stopped. Nothing was left half written.{resumes}")
        return 130


def _fail(message: str) -> int:
    print(f"protolens: {message}", file=sys.stderr)
    return 1
