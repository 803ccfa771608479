"""The network's answers on the validation photos, read by the code that answers a request."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from protolens.runtime.calibration import calibrate
from protolens.runtime.explain import Explainer
from protolens.runtime.scoring import score
from protolens.schemas.evaluation import Figures
from protolens.schemas.reply import ModelRef, Options, Reply
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate_columns
from protolens.training.loop.validation import class_indices
from protolens.training.runs import Run

MISTAKES = 12
_BINS = 10
# Outputs with a value for every cell, which are large and not needed here.
_PER_CELL = ("latent", "maps")


class Bin(NamedTuple):
    probability: float
    accuracy: float
    photos: int


class Mistake(NamedTuple):
    entry: Entry
    reply: Reply  # contrasted with the true class


@dataclass(frozen=True)
class HeldOut:
    figures: Figures
    reliability: list[Bin]
    mistakes: list[Mistake]  # the surest first
    wrong: int


@torch.no_grad()
def examine(run: Run, store: FeatureStore) -> HeldOut:
    record, entries = run.record, run.record.photos("val")
    reads = (run.network.read(each.cells, each.pooled) for each in store.stream(entries, 8))
    first = next(reads)
    names = [name for name in first if name not in _PER_CELL]
    columns = ([read[name].cpu() for name in names] for read in itertools.chain([first], reads))
    wholes = concatenate_columns(columns, len(entries))
    outputs = {name: whole.numpy() for name, whole in zip(names, wholes, strict=True)}
    calibration = calibrate(record, outputs, class_indices(entries, record.labels).numpy())
    ref = ModelRef(name="run", kind=record.kind, version="")
    explainer = Explainer(record, calibration, ref, pictures=False)

    def explain(index: int, width: int, height: int, options: Options) -> Reply:
        own = {name: values[index] for name, values in outputs.items()}
        return explainer.explain(own, width, height, options)

    replies = (explain(index, 1, 1, Options(alternatives=0)) for index in range(len(entries)))
    labels, chances = zip(*((each.label, each.probability) for each in replies), strict=True)
    truth = [entry.label for entry in entries]
    right = np.array(labels) == np.array(truth)
    wrong = sorted(np.flatnonzero(~right).tolist(), key=lambda index: -chances[index])
    mistakes = []
    for index in wrong[:MISTAKES]:
        photo = store.photos.decode(entries[index], store.backbone.size)
        reply = explain(index, photo.width, photo.height, Options(contrast=truth[index]))
        mistakes.append(Mistake(entries[index], reply))
    figures = score(truth, labels, chances)
    return HeldOut(figures, reliability(np.array(chances), right), mistakes, len(wrong))


def reliability(probabilities: np.ndarray, right: np.ndarray) -> list[Bin]:
    """Mean probability beside accuracy, in each equal-width bin that has a photo."""
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    return [
        Bin(float(probabilities[inside].mean()), float(right[inside].mean()), int(inside.sum()))
        for inside in (bins == each for each in np.unique(bins))
    ]
