"""Training a run, and exporting it as a bundle. Each verb imports torch when it is called."""

import os
from collections.abc import Iterator, Mapping, Sequence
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
    data: Place | Sequence[Place],
    *,
    out: Place,
    model: Kind | None = None,
    recipe: Place = "fast",
    backbone: str | None = None,
    seed: int | None = None,
    height: int | None = None,
    box: float | None = None,
    members: int | None = None,
    masks: Place | None = None,
    normal: str | None = None,
    from_run: Place | None = None,
    group: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Train on the labelled photos in `data`. Called again after a stop, it resumes.

    With `from_run`, they are added to that run's photos, and its settings are used.
    """
    from protolens.data.marking import Marking
    from protolens.runtime.storage import check_free
    from protolens.training import pipeline, runs
    from protolens.training.guidance import Guidance
    from protolens.training.loop.device import on_device, process_group
    from protolens.training.recipes import continued_recipe, load_recipe

    earlier = None if from_run is None else runs.Run.open(Path(from_run))
    record, changes = earlier.record if earlier else None, {"seed": seed, "members": members}
    if record is None:
        settings = load_recipe(os.fspath(recipe), model, height, box, backbone=backbone, **changes)
    else:
        fixed = {"recipe": recipe != "fast", "backbone": backbone, "height": height, "box": box}
        fixed["model"] = model not in (None, record.kind)
        settings = continued_recipe(record.recipe, [n for n in fixed if fixed[n]], **changes)
    check_free(Path(out), runs.RECORD, overwrite)
    with on_device(device):
        manifest = read_data(_paths(data), group, record)
        marking = Marking() if masks is None else Marking.find(Path(masks), manifest.entries)
        guidance = Guidance(normal, marking)
        if record is not None:
            guidance = Guidance(normal or record.normal, marking, record.prototypes)
        if masks is not None and is_first_rank():
            note(f"{len(marking.files):,} photos have a mask.")
        with process_group():
            run = pipeline.train(manifest, settings, Path(out), overwrite, note, guidance, earlier)
    return Run(Path(out), run.record)


def _paths(places: Place | Sequence[Place]) -> list[Path]:
    from protolens.schemas.errors import UserError

    if not places:
        raise UserError("No folder was given.")
    return [Path(places)] if isinstance(places, str | os.PathLike) else [*map(Path, places)]


@_naming_the_extra()
def open_run(folder: Place) -> Run:
    """A run that `train` wrote earlier."""
    from protolens.training import runs

    return Run(Path(folder), runs.Run.open(Path(folder)).record)


@_naming_the_extra()
def export(
    run: Place | Sequence[Place],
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
    """Export a run, or several as one model, as a checked bundle.

    `data` is where the photos are, if they have moved.
    `max_error` bounds the error among the answers that need no review. `max_miss` bounds, for
    each of its labels, the share of other classes' photos that pass as it without review.
    """
    from protolens.export.bundling import export_run
    from protolens.schemas.review import Limits
    from protolens.training import runs
    from protolens.training.joining import joined

    limits = Limits.given(max_error, max_miss or {})
    trained = [runs.Run.open(each) for each in _paths(run)]
    photos = trained[0].photos(None if data is None else Path(data))
    bundle = export_run(
        joined(trained, photos),
        photos,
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


def read_data(
    data: Sequence[Path], group: str | None, earlier: RunRecord | None = None
) -> Manifest:
    from protolens.data.joining import extended, joined
    from protolens.data.listing import list_photos
    from protolens.data.manifest import build_manifest
    from protolens.data.summary import describe_inspection, summary_of
    from protolens.training.loop.device import pick_device

    listings = [list_photos(each) for each in data]
    manifest = (
        extended(earlier, listings, group) if earlier else build_manifest(joined(listings), group)
    )
    if is_first_rank():
        note(*describe_inspection(summary_of(manifest)), f"Training on {pick_device().type}.")
    return manifest
