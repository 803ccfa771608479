"""The last step: decide which photos get further looks, and measure the result on unseen photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from protolens.runtime.calibration import HeldOut, answers_of, calibrate
from protolens.runtime.intervals import accuracy_interval
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.run import HeldOutFigures
from protolens.training.features.backbone import summarise
from protolens.training.features.scatter import Probe, Scatter
from protolens.training.features.store import WholePhotoStore
from protolens.training.features.trial import fewest_to_widen
from protolens.training.loop.concatenation import concatenate
from protolens.training.loop.lesson import Lesson
from protolens.training.loop.validation import outputs_of
from protolens.training.models.network import NEVER, Network

_MOST_HASTE = 0.015


@dataclass(frozen=True)
class Fold:
    """A trained network, and the photos that it was and was not trained on."""

    lesson: Lesson
    network: Network
    model: Reasoning
    probe_right: Tensor  # [N], on the held-out photos

    def outputs(self, look_on_below: float, widen_below: float) -> dict[str, Tensor]:
        """The network keeps these thresholds."""
        self.network.look_on_below.fill_(look_on_below)
        self.network.widen_below.fill_(widen_below)
        return outputs_of(self.network, self.lesson.store, self.lesson.held_out)

    def right(self, outputs: dict[str, Tensor]) -> Tensor:
        return outputs["label"].cpu() == self.lesson.classes_of(self.lesson.held_out)


def probe_right(lesson: Lesson, whole: WholePhotoStore) -> Tensor:
    """[N]: whether a black-box probe on whole photos has each held-out photo right."""
    scatter, classes = Scatter(len(lesson.labels)), lesson.classes_of(lesson.training)
    for features, own in zip(whole.stream(lesson.training, 64), classes.split(64), strict=True):
        scatter.add(summarise(features), own)
    summaries = concatenate(map(summarise, whole.stream(lesson.held_out)), len(lesson.held_out))
    return Probe.fit(scatter).cosines(summaries).argmax(1) == lesson.classes_of(lesson.held_out)


def look_thresholds(folds: Sequence[Fold]) -> tuple[float, float]:
    """A network's `look_on_below` and `widen_below`."""
    if (settings := folds[0].lesson.recipe.regions) is None:
        return -NEVER, NEVER
    patient = (-NEVER, -NEVER if settings.may_widen else NEVER)
    right = torch.cat([fold.right(fold.outputs(*patient)) for fold in folds]).double().mean()
    target = torch.cat([fold.probe_right for fold in folds]).double().mean() - settings.tolerance
    # Accuracy to spare is spent on speed, half at each of the two stops.
    haste = max(settings.haste, min(float(right - target) / 2, _MOST_HASTE))
    widen_below = _widening_threshold(folds, target, haste) if settings.may_widen else NEVER
    columns = []
    for fold in folds:
        first, every = fold.outputs(NEVER, NEVER), fold.outputs(-NEVER, widen_below)
        sureness = fold.network.head.sureness(first["similarities"])
        columns.append((sureness, first["label"] != every["label"]))
    sureness, changed = map(torch.cat, zip(*columns, strict=True))
    return safe_to_stop_above(sureness, changed, haste), widen_below


def safe_to_stop_above(sureness: Tensor, changed: Tensor, haste: float) -> float:
    """The least sureness from which further looks change at most the share `haste` of the labels.

    It needs no true labels, and so is far steadier on few photos than an accuracy would be.
    """
    sureness, order = sureness.sort(descending=True)
    allowed = haste * (len(order) + 1) - 1
    stopping = int((changed[order].cumsum(0) <= max(allowed, 0)).sum())
    return float(sureness[stopping - 1]) if stopping else -NEVER


def _widening_threshold(folds: Sequence[Fold], target: Tensor, haste: float) -> float:
    """High enough to stop safely, and for an accuracy of `target`."""
    columns = []
    for fold in folds:
        narrow, wide = fold.outputs(-NEVER, NEVER), fold.outputs(-NEVER, -NEVER)
        sureness = fold.network.head.sureness(narrow["similarities"]).cpu()
        changed = (narrow["label"] != wide["label"]).cpu()
        columns.append((sureness, changed, fold.right(narrow), fold.right(wide)))
    sureness, changed, right, right_if_wide = map(torch.cat, zip(*columns, strict=True))
    count = fewest_to_widen(sureness, right, right_if_wide, target)
    accurate = float(sureness.sort().values[count]) if count < len(sureness) else -NEVER
    return max(accurate, safe_to_stop_above(sureness, changed, haste))


def _mean(answers: list[dict[str, Tensor]], name: str, without_regions: float) -> float:
    if name not in answers[0]:
        return without_regions
    return float(torch.cat([each[name] for each in answers]).double().mean())


def held_out_figures(folds: Sequence[Fold], thresholds: tuple[float, float]) -> HeldOutFigures:
    answers = [fold.outputs(*thresholds) for fold in folds]
    right = torch.cat([fold.right(each) for fold, each in zip(folds, answers, strict=True)])
    groups = [entry.group for fold in folds for entry in fold.lesson.held_out]
    held_out = [
        HeldOut(
            fold.model,
            {name: values.cpu().numpy() for name, values in outputs.items()},
            fold.lesson.classes_of(fold.lesson.held_out).numpy(),
        )
        for fold, outputs in zip(folds, answers, strict=True)
    ]
    calibration = calibrate(*held_out)
    return HeldOutFigures(
        count=len(right),
        accuracy=float(right.double().mean()),
        interval=accuracy_interval(right.numpy(), groups),
        probe_accuracy=float(torch.cat([fold.probe_right for fold in folds]).double().mean()),
        widened=_mean(answers, "widened", 0),
        looks=_mean(answers, "looks", 1),
        folds=len(folds),
        calibration=calibration,
        answers=[
            answer
            for fold, each in zip(folds, held_out, strict=True)
            for answer in answers_of(fold.model, calibration, each.outputs, fold.lesson.held_out)
        ],
    )
