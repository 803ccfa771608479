"""Figures from a run's cached features, for comparisons that need no export."""

from protolens.schemas.run import Entry
from protolens.training.features.backbone import Backbone
from protolens.training.features.store import WholePhotoStore
from protolens.training.held_out import probe_right
from protolens.training.loop.lesson import Lesson
from protolens.training.loop.validation import outputs_of
from protolens.training.runs import Run


def _lesson(run: Run, entries: list[Entry]) -> Lesson:
    record, sight = run.record, run.network.sight
    return Lesson(
        record.recipe, sight, run.photos(), record.labels, record.photos("train"), entries
    )


def accuracy(run: Run, entries: list[Entry]) -> float:
    lesson = _lesson(run, entries)
    labels = outputs_of(run.network, lesson.store, entries)["label"]
    return float((labels == lesson.classes_of(entries)).double().mean())


def probe_accuracy(run: Run, entries: list[Entry]) -> float:
    recipe, lesson = run.record.recipe, _lesson(run, entries)
    whole = WholePhotoStore(Backbone(recipe, recipe.image_size, download=True), run.photos())
    whole.fill(lesson.training + entries)
    return float(probe_right(lesson, whole).double().mean())
