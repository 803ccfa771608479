"""Check a run's explanations with independent methods, and score each method."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from protolens.audit.method_names import METHOD_NAMES
from protolens.cli import arguments

_FITTED = "what two CPU cores do in ten minutes"


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for add in (_attribute, _score, _tcav, _dissect, _dream):
        action = actions.add_parser(add.__name__[1:], help=add.__doc__, description=add.__doc__)
        add(action)
        action.add_argument("--seed", type=_at_least(0), default=0, help="default: 0")
        action.add_argument(
            "--device", metavar="NAME", help="cpu, cuda or cuda:N; default: a GPU if any"
        )
        action.add_argument(
            "--precision",
            choices=("float32", "bfloat16"),
            default="float32",
            help="of probing passes; bfloat16 is faster on a GPU, or a CPU that has it",
        )


def run(args: Namespace) -> None:
    from protolens.cli import audit_actions, audit_score
    from protolens.training.loop.device import exact_kernels, on_device, pick_device

    # The settings that make a GPU exact would stop torch's exporter, which a CPU's engine needs.
    with on_device(args.device), nullcontext() if pick_device().type == "cpu" else exact_kernels():
        getattr(audit_score if args.action == "score" else audit_actions, args.action)(args)


def _attribute(parser: ArgumentParser) -> None:
    """Map the places in an image that speak for a class or a prototype."""
    arguments.add_run(parser)
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument(
        "--method",
        required=True,
        choices=(*METHOD_NAMES, "all"),
        metavar="NAME",
        help=f"all, or one of: {', '.join(METHOD_NAMES)}",
    )
    _add_target(parser, required=False)
    _add_method_settings(parser)
    _add_out(parser, "attribution")


def _score(parser: ArgumentParser) -> None:
    """Rank the methods on held-out photos, and score the prototypes."""
    _add_run_and_data(parser)
    parts = parser.add_mutually_exclusive_group()
    parts.add_argument("--masks", type=Path, metavar="DIR", help="holds PART/PATH_IN_DATA.png")
    parts.add_argument("--keypoints", type=Path, metavar="CSV", help="image, part, x and y")
    parser.add_argument(
        "--method",
        action="append",
        choices=METHOD_NAMES,
        metavar="NAME",
        help="only this one, beside prototype and random; may be repeated",
    )
    _add_count(parser, "--photos", None, "photos that each method explains")
    _add_count(parser, "--rechecks", None, "of these, for stability and randomisation", least=0)
    _add_count(parser, "--classes", None, "classes whose prototypes are scored")
    _add_method_settings(parser, effort=_FITTED)
    _add_out(parser, "score")


def _tcav(parser: ArgumentParser) -> None:
    """Test whether concepts, given as folders of examples, speak for a class."""
    arguments.add_run(parser)
    parser.add_argument("concepts", type=Path, metavar="CONCEPTS", help="a folder for each concept")
    parser.add_argument(
        "--label", "--class", action="append", help="may be repeated; default: all, if 20 or fewer"
    )
    parser.add_argument(
        "--random", type=Path, metavar="DIR", help="counterexamples; default: the other concepts"
    )
    _add_count(parser, "--photos", 30, "training photos of each class")
    _add_out(parser, "tcav")


def _dissect(parser: ArgumentParser) -> None:
    """Name units and prototypes by their overlap with concept masks."""
    _add_run_and_data(parser)
    parser.add_argument(
        "--masks", type=Path, required=True, metavar="DIR", help="holds CONCEPT/PATH_IN_DATA.png"
    )
    _add_count(parser, "--photos", 300, "photos to measure on")
    _add_out(parser, "dissect")


def _dream(parser: ArgumentParser) -> None:
    """Draw the picture that most excites a class, a unit or a prototype."""
    arguments.add_run(parser)
    _add_target(parser, required=True, unit=True)
    _add_effort(parser)
    _add_out(parser, "dream")


def _add_run_and_data(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument(
        "measured", type=Path, metavar="DATA", help="labelled photos, laid out as for `train`"
    )


def _add_target(parser: ArgumentParser, required: bool, unit: bool = False) -> None:
    target = parser.add_mutually_exclusive_group(required=required)
    default = "" if required else "; default: the predicted one"
    target.add_argument("--label", "--class", help=f"a class{default}")
    target.add_argument("--prototype", type=int, metavar="ID")
    if unit:
        target.add_argument("--unit", type=int, metavar="N", help="a channel of the backbone's map")


def _add_method_settings(parser: ArgumentParser, effort: str = "1") -> None:
    _add_effort(parser, effort)
    fill = "what meaningful-perturbation hides with; default: blur"
    parser.add_argument("--fill", choices=("blur", "constant", "noise"), help=fill)
    objective = "fido's region: the smallest sufficient (default) or destroying one"
    parser.add_argument("--objective", choices=("ssr", "sdr"), help=objective)


def _add_effort(parser: ArgumentParser, default: str = "1") -> None:
    parser.add_argument(
        "--effort", type=float, help=f"scales the budget of passes; default: {default}"
    )


def _add_count(
    parser: ArgumentParser, name: str, default: int | None, what: str, least: int = 1
) -> None:
    help_ = f"{what}; default: {default or _FITTED}"
    parser.add_argument(name, type=_at_least(least), default=default, metavar="N", help=help_)


def _add_out(parser: ArgumentParser, name: str) -> None:
    default = Path(f"audit-{name}")
    help_ = f"where to write; default: {default}"
    parser.add_argument("--out", type=Path, default=default, metavar="DIR", help=help_)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result")


def _at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return count
