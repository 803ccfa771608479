"""The network's answers on the validation photos, read by the code that answers a request."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protolens.runtime.calibration import HeldOut, answers_of, calibrate
from protolens.runtime.explain import Explainer
from protolens.runtime.explain.kinds import reader_for
from protolens.runtime.scoring import score
from protolens.runtime.trades import review_figures
from protolens.schemas.evaluation import Figures, ReviewFigures
from protolens.schemas.reply import ModelRef, Options, Reply
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.loop.validation import outputs_of
from protolens.training.runs import Run

MISTAKES = 12
_BINS = 10


class Bin(NamedTuple):
    probability: float
    accuracy: float
    photos: int


class Mistake(NamedTuple):
    entry: Entry
    reply: Reply  # contrasted with the true class


@dataclass(frozen=True)
class Examination:
    figures: Figures
    reliability: list[Bin]
    mistakes: list[Mistake]  # the surest first
    wrong: int
    review: ReviewFigures  # of the folds, if the run was cross-validated
    counts: Counter[str]  # of the photos behind `review`, by their class


def examine(run: Run, store: FeatureStore) -> Examination:
    record, entries = run.record, run.record.photos("val")
    read = outputs_of(run.network, store, entries)
    outputs = {name: values.cpu().numpy() for name, values in read.items()}
    truth = np.array([record.labels.index(entry.label) for entry in entries])
    if record.held_out and record.held_out.folds > 1:
        calibration, answers = record.held_out.calibration, record.held_out.answers
    else:
        calibration, answers = calibrate(HeldOut(record, outputs, truth)), []
    answers = answers or answers_of(record, calibration, outputs, entries)
    chances = reader_for(record).probabilities(outputs)(calibration.scale, calibration.offset)
    ref = ModelRef(name="run", kind=record.kind, version="")
    explainer = Explainer(record, calibration, ref, pictures=False)

    def mistake(index: int) -> Mistake:
        entry, own = entries[index], {name: values[index] for name, values in outputs.items()}
        if record.grid.percentile_boxes:
            own["maps"] = run.network.read(*store.load([entry])[:2])["maps"][0].cpu().numpy()
        if record.regions:
            own["regions"] = np.array([store.corners(entry, at) for at in range(record.cell_count)])
        photo, options = store.photos.decode(entry, 1), Options(contrast=entry.label)
        return Mistake(entry, explainer.explain(own, photo.width, photo.height, options))

    right = outputs["label"] == truth
    wrong = sorted(np.flatnonzero(~right).tolist(), key=lambda index: -chances[index])
    labels = [record.labels[each] for each in outputs["label"]]
    figures = score([entry.label for entry in entries], labels, chances.tolist())
    mistakes = [mistake(index) for index in wrong[:MISTAKES]]
    review = review_figures(answers, explainer.review_rule)
    counts = Counter(each.truth for each in answers)
    return Examination(figures, reliability(chances, right), mistakes, len(wrong), review, counts)


def reliability(probabilities: np.ndarray, right: np.ndarray) -> list[Bin]:
    """Mean probability beside accuracy, in each equal-width bin that has a photo."""
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    return [
        Bin(float(probabilities[inside].mean()), float(right[inside].mean()), int(inside.sum()))
        for inside in (bins == each for each in np.unique(bins))
    ]
