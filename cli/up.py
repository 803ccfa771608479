"""Train both kinds, export and serve them. Without DATA, on the built-in drawn set."""

import hashlib
import shlex
import signal
import threading
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path
from typing import Any

from protolens.cli import arguments
from protolens.cli.output import note, print_measurements, print_stages

# The demo should start soon, and a full export would double its time.
_DEMO_EXPORT: dict[str, Any] = {"int8": False, "most_images": 100}


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_data(parser, nargs="?")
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
            return pool.submit(_build, args.data, args.out, args.backbone).result()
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


def _build(data: Path | None, out: Path, backbone: str | None) -> tuple[list[Path], Path]:
    """The bundles and a photo to try. What an earlier call made from the same photos is reused."""
    from protolens.cli.train import read_data
    from protolens.data.drawn import MARKER, write_drawn_set
    from protolens.export.bundling import export_run
    from protolens.training.loop.device import process_group
    from protolens.training.pipeline import train
    from protolens.training.recipes import load_recipe
    from protolens.training.runs import CURVES, Run
    from protolens.training.sentences.captions import read_captions
    from protolens.training.sentences.pipeline import narrate

    captions, effort = None, _DEMO_EXPORT if data is None else {}
    if data is None:
        data, captions = out / "drawn" / "images", out / "drawn" / MARKER
        if not data.exists():
            write_drawn_set(data.parent)
    manifest = read_data(data)
    recipes = [load_recipe("fast", kind, backbone=backbone) for kind in arguments.KINDS]
    job = "".join(each.model_dump_json() for each in (*manifest.entries, *recipes))
    folder = out / hashlib.sha256(job.encode()).hexdigest()[:8]
    bundles = []
    for recipe in recipes:
        run_folder, bundle = folder / "runs" / recipe.kind, folder / "bundles" / recipe.kind
        if not run_folder.exists():
            with process_group():
                print_stages(train(manifest, recipe, run_folder).record)
        if not bundle.exists():
            trained = Run.open(run_folder)
            if captions is not None and trained.narrator is None:
                with process_group():
                    table = read_captions(captions, trained.record)
                    trained = narrate(trained, trained.photos(data), table)
                trained.save(run_folder, overwrite=True, curves=run_folder / CURVES)
            made = export_run(trained, trained.photos(data), bundle, recipe.kind, **effort)
            print_measurements(made.sidecar.accuracy)
        bundles.append(bundle)
    note(f"The runs and bundles are in {folder}.")
    example = min(manifest.entries, key=lambda entry: ("test", "val", "train").index(entry.split))
    return bundles, (manifest.root / example.path).resolve()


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
