"""Export a run, or several as one model, as a checked bundle: ONNX, JSON and pictures."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from protolens.cli import arguments
from protolens.cli.output import note, print_measurements, printable
from protolens.runs import export


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser, nargs="+")
    arguments.add_out(parser, "BUNDLE")
    parser.add_argument("--name", help="the model's name in replies; default: BUNDLE's folder name")
    help_ = "ask for review often enough that the other answers are wrong at most this often"
    parser.add_argument("--max-error", type=float, metavar="SHARE", help=help_)
    help_ = "the most of other classes' photos that may pass as LABEL without review; repeatable"
    parser.add_argument(
        "--max-miss", type=_miss, action="append", default=[], metavar="LABEL=SHARE", help=help_
    )
    parser.add_argument("--no-pictures", action="store_true", help="leave the patch pictures out")
    parser.add_argument("--no-int8", action="store_true", help="skip the int8 graph, to save time")


def run(args: Namespace) -> None:
    from protolens.runtime.review import describe_rule

    args.max_miss = dict(args.max_miss)
    sidecar = export(**arguments.given(args)).sidecar
    print_measurements(sidecar.accuracy)
    print(*map(printable, describe_rule(sidecar.calibration)), sep="\n")
    note(f"Wrote {args.out}. Next: protolens serve {args.out}")


def _miss(text: str) -> tuple[str, float]:
    label, _, share = text.rpartition("=")
    with suppress(ValueError):
        if label:
            return label, float(share)
    raise ArgumentTypeError(f"{text!r} is not a label and a share, such as good=0.02")
