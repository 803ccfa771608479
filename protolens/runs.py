"""Training a run, and exporting it as a bundle. Each verb imports torch when it is called."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from protolens.notes import note

if TYPE_CHECKING:
    from protolens.data.manifest import Manifest
    from protolens.schemas.reasoning import Kind
    from protolens.schemas.run import RunRecord
    from protolens.schemas.sidecar import Sidecar

type Place = str | os.PathLike[str]


@dataclass(frozen=True)
class _Stored:
    """It can stand wherever the path of its folder can."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Run(_Stored):
    """A trained model on disk. `record` is its run.json."""

    record: RunRecord = field(repr=False)


@dataclass(frozen=True)
class Bundle(_Stored):
    """An exported model on disk. `sidecar` is its model.json."""

    sidecar: Sidecar = field(repr=False)


@contextmanager
def _naming_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        error.add_note("This needs the `train` extra. In a clone, run: pip install '.[train]'")
        raise


@_naming_the_extra()
def train(
    data: Place,
    *,
    out: Place,
    model: Kind | None = None,
    recipe: Place = "fast",
    backbone: str | None = None,
    seed: int | None = None,
    height: int | None = None,
    box: float | None = None,
    group: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Train on the labelled photos in `data`. Called again after a stop, it resumes."""
    from protolens.runtime.storage import check_free
    from protolens.training import pipeline
    from protolens.training.loop.device import on_device, process_group
    from protolens.training.recipes import load_recipe
    from protolens.training.runs import RECORD

    settings = load_recipe(os.fspath(recipe), model, height, box, backbone=backbone, seed=seed)
    check_free(Path(out), RECORD, overwrite)
    with on_device(device):
        manifest = read_data(Path(data), group)
        with process_group():
            run = pipeline.train(manifest, settings, Path(out), overwrite, note)
    return Run(Path(out), run.record)


@_naming_the_extra()
def open_run(folder: Place) -> Run:
    """A run that `train` wrote earlier."""
    from protolens.training import runs

    return Run(Path(folder), runs.Run.open(Path(folder)).record)


@_naming_the_extra()
def export(
    run: Place,
    *,
    out: Place,
    name: str | None = None,
    data: Place | None = None,
    max_error: float | None = None,
    max_miss: Mapping[str, float] | None = None,
    no_pictures: bool = False,
    no_int8: bool = False,
    overwrite: bool = False,
) -> Bundle:
    """Export a run as a checked bundle. `data` is where its photos are, if they have moved.

    `max_error` bounds the error among the answers that need no review. `max_miss` bounds, for
    each of its labels, the share of other classes' photos that pass as it without review.
    """
    from protolens.export.bundling import export_run
    from protolens.schemas.review import Limits
    from protolens.training import runs

    limits = Limits.given(max_error, max_miss or {})
    trained = runs.Run.open(Path(run))
    bundle = export_run(
        trained,
        trained.photos(None if data is None else Path(data)),
        Path(out),
        name or Path(out).resolve().name,
        pictures=not no_pictures,
        int8=not no_int8,
        overwrite=overwrite,
        limits=limits,
    )
    if not no_pictures:
        note(
            f"The bundle holds {len(bundle.sidecar.prototypes)} patches of your training "
            "photos, and no whole photo, file name or EXIF. --no-pictures leaves them out."
        )
    return Bundle(bundle.folder, bundle.sidecar)


def is_first_rank() -> bool:
    """Under `torchrun`, only the first process speaks."""
    return os.environ.get("RANK", "0") == "0"


def read_data(data: Path, group: str | None) -> Manifest:
    from protolens.data.listing import list_photos
    from protolens.data.manifest import build_manifest
    from protolens.data.summary import describe_inspection, summary_of
    from protolens.training.loop.device import pick_device

    manifest = build_manifest(list_photos(data), group)
    if is_first_rank():
        note(*describe_inspection(summary_of(manifest)), f"Training on {pick_device().type}.")
    return manifest
