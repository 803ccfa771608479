"""Train both kinds, export and serve them. Without DATA, on the built-in drawn set."""

import shlex
import signal
import threading
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path

from protolens.cli import arguments
from protolens.cli.output import print_measurements, print_stages
from protolens.runs import Bundle, Run


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_data(parser, nargs="?")
    arguments.add_group(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("protolens-out"), help="default: protolens-out"
    )
    parser.add_argument("--backbone", metavar="TIMM_NAME", help="default: DINOv2-S with registers")
    arguments.add_address(parser)


def run(args: Namespace) -> None:
    from protolens.service.launch import free_address, serve
    from protolens.service.settings import load_settings

    settings = load_settings(bundles=[args.out], host=args.host, port=args.port)
    address = free_address(settings.host, settings.port)
    bundles, example = _build_apart(args)
    host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
        address, f"[{address}]" if ":" in address else address
    )
    url = f"http://{host}:{settings.port}"
    threading.Thread(
        target=_announce,
        args=(url, example, bool(settings.api_key), args.data is None),
        daemon=True,
    ).start()
    serve(settings.model_copy(update={"bundles": bundles}))


def _build_apart(args: Namespace) -> tuple[list[Path], Path]:
    """In a process of its own, so that torch's memory is gone before serving starts."""
    from protolens.schemas.errors import UserError

    with ProcessPoolExecutor(1, get_context("spawn"), _stop_when_terminated) as pool:
        try:
            return pool.submit(_build, args.data, args.out, args.backbone, args.group).result()
        except KeyboardInterrupt:
            for child in active_children():
                child.terminate()
            raise
        except BrokenExecutor:
            raise UserError("Training was killed, most likely for lack of memory.") from None


def _stop_when_terminated() -> None:
    """Ctrl-C reaches this process too, and a second interruption would cut its clean-up short."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _build(
    data: Path | None, out: Path, backbone: str | None, group: str | None
) -> tuple[list[Path], Path]:
    from protolens.every_kind import build_every_kind

    return build_every_kind(data, out, backbone, group, _print_figures)


def _print_figures(made: Run | Bundle) -> None:
    if isinstance(made, Run):
        print_stages(made.record)
    else:
        print_measurements(made.sidecar.accuracy)


def _announce(url: str, example: Path, needs_key: bool, has_sentences: bool) -> None:
    import httpx

    while True:
        try:
            httpx.get(f"{url}/readyz", timeout=60, trust_env=False).raise_for_status()
            break
        except httpx.HTTPError:
            time.sleep(0.3)
    key = ' -H "Authorization: Bearer $PROTOLENS_API_KEY"' if needs_key else ""
    curl = f"curl{key} --data-binary @{shlex.quote(str(example))}"
    options = "model=prototree" + "&sentence=true" * has_sentences
    print(
        f"\nReady. Open {url}/ or try:\n  {curl} {url}/predict\n  {curl} '{url}/predict?{options}'",
        flush=True,
    )
