"""From a manifest to a run, for every kind and recipe. Each kind has its own stages."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from torch.nn import functional

from protolens.data.manifest import Manifest
from protolens.data.photos import Photos
from protolens.data.relatives import embeddable, with_relatives
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Prototype, Reasoning
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import RunRecord, photos_in
from protolens.training.continuation import carried_over
from protolens.training.features.backbone import Backbone
from protolens.training.features.cache import cache_folder
from protolens.training.features.choosing import best_sight
from protolens.training.features.store import WholePhotoStore
from protolens.training.guidance import Guidance
from protolens.training.held_out import Fold, held_out_figures, look_thresholds, probe_right
from protolens.training.loop.concatenation import concatenate
from protolens.training.loop.device import (
    from_first_rank,
    pick_device,
    rank,
    wait_for_ranks,
    world_size,
)
from protolens.training.loop.fitting import Fitter
from protolens.training.loop.lesson import Lesson
from protolens.training.loop.validation import never_predicted, note_stage
from protolens.training.models.kinds import STAGES
from protolens.training.models.projection import describe_patches
from protolens.training.runs import CURVES, Run

# Related photos are found by their cells, averaged to a grid of this side.
_LAYOUT_SIDE = 4
_UNGUIDED = Guidance()


def train(
    manifest: Manifest,
    recipe: Recipe,
    out: Path,
    overwrite: bool = False,
    note: Callable[[str], None] = lambda _: None,
    guidance: Guidance = _UNGUIDED,
    earlier: Run | None = None,
) -> Run:
    """Train and, on the first rank, write the run. Called again after a stop, it resumes.

    It sees photos as an `earlier` run does, and keeps what it can of that run's prototypes.
    """
    STAGES[recipe.kind].check(recipe, len(manifest.labels))
    guidance.check(recipe, manifest.labels)
    if recipe.batch_size < world_size():
        raise UserError(f"A batch of {recipe.batch_size} cannot be shared by {world_size()} ranks.")
    job = recipe.model_dump_json() + "".join(each.model_dump_json() for each in manifest.entries)
    name = hashlib.sha256(f"{job}{guidance}{out.resolve()}".encode()).hexdigest()[:20]
    folder = cache_folder("checkpoints") / name
    Fitter(recipe, folder).seed("start")
    backbone = Backbone(recipe, recipe.image_size, download=True).to(pick_device())
    whole = WholePhotoStore(backbone, Photos(manifest.root, manifest.levels))
    grouped = _grouped(manifest, whole)
    if rank() == 0:
        for remark in grouped.notes[len(manifest.notes) :]:
            note(remark)
    training, held_out = (photos_in(grouped.entries, split) for split in ("train", "val"))
    if earlier is None:
        sight = best_sight(recipe, whole, training, guidance.masks)
    else:
        sight = earlier.network.to(whole.device).sight
    lesson = Lesson(
        recipe, sight, whole.photos, grouped.labels, training, held_out, folder, guidance=guidance
    )
    run = _run(grouped, lesson, whole)
    if earlier is not None:
        run = carried_over(run, earlier.record)
    wait_for_ranks()
    if rank() == 0:
        run.save(out, overwrite, folder / CURVES)
        shutil.rmtree(folder, ignore_errors=True)
    return run


def _grouped(manifest: Manifest, whole: WholePhotoStore) -> Manifest:
    """With related photos on one side of the split, and folds if that leaves few to measure on."""
    entries, side = embeddable(manifest), whole.backbone.grid.side
    whole.fill(entries)
    maps = (each.cells.mT.unflatten(2, (side, side)) for each in whole.stream(entries))
    layouts = (
        functional.adaptive_avg_pool2d(each, _LAYOUT_SIDE).flatten(2).mT.cpu() for each in maps
    )
    return with_relatives(manifest, from_first_rank(concatenate(layouts, len(entries))).numpy())


def _run(manifest: Manifest, lesson: Lesson, whole: WholePhotoStore) -> Run:
    main = _taught(lesson, whole)
    folds = [_taught(each, whole) for each in _fold_lessons(lesson)] or [main]
    thresholds = look_thresholds(folds)
    figures, outputs = held_out_figures(folds, thresholds), main.outputs(*thresholds)
    if lesson.sight.chooser:
        note_stage(lesson, "looks as needed", main.network, outputs["label"])
    record = RunRecord(
        **main.model.reasoning_fields(),
        recipe=lesson.recipe,
        architecture=lesson.sight.backbone.architecture,
        data=str(manifest.root.resolve()),
        manifest=manifest.entries,
        levels=manifest.levels,
        stages=lesson.figures,
        probe_accuracy=float(main.probe_right.double().mean()),
        held_out=figures,
        never_predicted=never_predicted(main.network, lesson),
    )
    return Run(record, main.network)


def _taught(lesson: Lesson, whole: WholePhotoStore) -> Fold:
    recipe, sight = lesson.recipe, lesson.sight
    members = [lesson] if recipe.members == 1 else map(lesson.for_member, range(recipe.members))
    heads, prototypes = [], list[Prototype]()
    for member in members:
        member.fitter.seed("head")
        network, patches = STAGES[recipe.kind](member).train()
        heads.append(network.head)
        prototypes += describe_patches(dict(enumerate(patches, len(prototypes))), member, heads[-1])
        if member is not lesson:
            last = member.figures[-1]
            lesson.figures.append(last.model_copy(update={"stage": f"member {len(heads)}"}))
    if recipe.members > 1:
        network.head = STAGES[recipe.kind].joined(heads)
    model = Reasoning(
        kind=recipe.kind,
        labels=lesson.labels,
        similarity=recipe.similarity,
        regions=sight.regions,
        grid=sight.grid,
        prototypes=prototypes,
        decision=network.head.decision_record(lesson.labels, range(len(prototypes))),
        normal=lesson.guidance.normal,
    )
    # A backbone that has trained is probed as it is now.
    probed = lesson.store if isinstance(lesson.store, WholePhotoStore) else whole
    return Fold(lesson, network, model, probe_right(lesson, probed))


def _fold_lessons(lesson: Lesson) -> list[Lesson]:
    """None where the backbone trains, as its features then know the labels of every fold."""
    entries, lessons = lesson.training + lesson.held_out, []
    for fold in sorted({each.fold for each in entries if each.fold is not None}):
        # A class that lies in one fold cannot be measured, and stays on the training side.
        taught = {each.label for each in entries if each.fold != fold}
        held_out = [each for each in entries if each.fold == fold and each.label in taught]
        training = [each for each in entries if each.fold != fold or each.label not in taught]
        if held_out and lesson.recipe.frozen:
            parts = {"training": training, "held_out": held_out, "checkpoints": None, "figures": []}
            lessons.append(replace(lesson, **parts))  # type: ignore[arg-type]
    return lessons
