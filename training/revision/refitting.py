"""Training's last stages again, and the figures that take the place of the old model's."""

import torch

from protolens.data.photos import Photos
from protolens.schemas.recipe import Stage
from protolens.schemas.run import RunRecord
from protolens.training.guidance import Guidance
from protolens.training.held_out import Fold, held_out_figures, look_thresholds
from protolens.training.loop.lesson import Lesson
from protolens.training.loop.validation import never_predicted, note_stage, outputs_of
from protolens.training.models.addons import unit
from protolens.training.models.kinds import STAGES
from protolens.training.models.network import Network
from protolens.training.runs import Run

# For the papers' recipes, which do not train the add-on after projection.
_GENTLE_ANCHORING = Stage(epochs=5, addon_rate=1e-4)
_LEAST_EPOCH = 2000


def lesson_for(run: Run, photos: Photos) -> Lesson:
    """On cached features: the backbone stays as training left it, whatever the recipe did."""
    record, recipe = run.record, run.record.recipe
    changes = {
        "augmentation": "features",
        "anchoring": recipe.anchoring if recipe.anchoring.epochs else _GENTLE_ANCHORING,
        "views_per_epoch": 1,
        "least_epoch": recipe.least_epoch or _LEAST_EPOCH,
    }
    splits = record.photos("train"), record.photos("val")
    recipe, guidance = recipe.model_copy(update=changes), Guidance(record.normal)
    return Lesson(recipe, run.network.sight, photos, record.labels, *splits, guidance=guidance)


def accuracy(network: Network, lesson: Lesson) -> float:
    """Of the decision that is exported, on the validation photos."""
    labels = outputs_of(network, lesson.store, lesson.held_out)["label"].cpu()
    return float((labels == lesson.classes_of(lesson.held_out)).double().mean())


def refit(network: Network, lesson: Lesson) -> None:
    network.class_centres.copy_(unit(lesson.statistics.pooled_means))
    STAGES[lesson.recipe.kind](lesson).refit(network)


def measured(record: RunRecord, network: Network, lesson: Lesson, stage: str) -> RunRecord:
    """Choose again when to look further, and measure the result on the validation photos.

    A cross-validation was of models that knew nothing of the change, so it is not carried over.
    """
    former = float(network.look_on_below), float(network.widen_below)
    # Only the mean is used, and the probe has not changed.
    probe_right = torch.full((len(lesson.held_out),), record.probe_accuracy, dtype=torch.float64)
    fold = Fold(lesson, network, record, probe_right)
    thresholds = look_thresholds([fold])
    if any(entry.fold is not None for entry in record.manifest):
        # These few photos cannot show that less looking is enough than all the folds asked for.
        thresholds = max(thresholds[0], former[0]), max(thresholds[1], former[1])
    figures = held_out_figures([fold], thresholds)
    note_stage(lesson, stage, network, fold.outputs(*thresholds)["label"])
    changes = {
        "stages": [*record.stages, lesson.figures[-1]],
        "held_out": figures,
        "never_predicted": never_predicted(network, lesson),
    }
    return record.model_copy(update=changes)
