"""From photos to a bundle of every kind, as `protolens up` serves them."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from protolens.data.drawn import MARKER, write_drawn_set
from protolens.export.bundling import export_run
from protolens.notes import note
from protolens.runs import Bundle, Run, read_data
from protolens.schemas.reasoning import Kind
from protolens.training import pipeline, runs
from protolens.training.loop.device import process_group
from protolens.training.recipes import load_recipe
from protolens.training.sentences.captions import read_captions
from protolens.training.sentences.pipeline import narrate

# The demo should start soon, and a full export would double its time.
_DEMO_EXPORT: dict[str, Any] = {"int8": False, "most_images": 100}


def build_every_kind(
    data: Path | None,
    out: Path,
    backbone: str | None,
    group: str | None,
    on_made: Callable[[Run | Bundle], None],
) -> tuple[list[Path], Path]:
    """The bundles, and a photo to try. Without `data`, from the drawn set, and with sentences.

    What an earlier call made from the same photos is reused.
    """
    captions, effort = None, _DEMO_EXPORT if data is None else {}
    if data is None:
        data, captions = out / "drawn" / "images", out / "drawn" / MARKER
        if not data.exists():
            write_drawn_set(data.parent)
    manifest = read_data([data], group)
    recipes = [load_recipe("fast", kind, backbone=backbone) for kind in get_args(Kind)]
    job = "".join(each.model_dump_json() for each in (*manifest.entries, *recipes))
    folder = out / hashlib.sha256(job.encode()).hexdigest()[:8]
    bundles = []
    for recipe in recipes:
        run, bundle = folder / "runs" / recipe.kind, folder / "bundles" / recipe.kind
        if not run.exists():
            with process_group():
                on_made(Run(run, pipeline.train(manifest, recipe, run, note=note).record))
        if not bundle.exists():
            trained = _narrated(run, data, captions)
            made = export_run(trained, trained.photos(data), bundle, recipe.kind, **effort)
            on_made(Bundle(bundle, made.sidecar))
        bundles.append(bundle)
    note(f"The runs and bundles are in {folder}.")
    example = min(manifest.entries, key=lambda entry: ("test", "val", "train").index(entry.split))
    return bundles, (manifest.root / example.path).resolve()


def _narrated(folder: Path, data: Path, captions: Path | None) -> runs.Run:
    run = runs.Run.open(folder)
    if captions is not None and run.narrator is None:
        with process_group():
            run = narrate(run, run.photos(data), read_captions(captions, run.record))
        run.save(folder, overwrite=True, curves=folder / runs.CURVES)
    return run
