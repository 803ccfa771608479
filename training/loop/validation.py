"""A network's answers to cached photos, in torch, and its figures after each stage."""

import itertools

import torch
from torch import Tensor

from protolens.schemas.run import Entry, StageFigures
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate_columns
from protolens.training.loop.lesson import Lesson
from protolens.training.models.network import Network

# Outputs with a value for every cell, which are large and not needed here.
_PER_CELL = ("latent", "maps")


@torch.no_grad()
def outputs_of(network: Network, store: FeatureStore, entries: list[Entry]) -> dict[str, Tensor]:
    reads = (network.read(each.cells, each.pooled) for each in store.stream(entries))
    first = next(reads)
    names = [name for name in first if name not in _PER_CELL]
    columns = ([read[name] for name in names] for read in itertools.chain([first], reads))
    return dict(zip(names, concatenate_columns(columns, len(entries)), strict=True))


def held_out_similarities(network: Network, lesson: Lesson) -> Tensor:
    """[N, P]."""
    return outputs_of(network, lesson.store, lesson.held_out)["similarities"]


def note_stage(
    lesson: Lesson, stage: str, network: Network, labels: Tensor, **others: Tensor
) -> None:
    """`labels` [N] are for the held-out photos. Of `others` [N], the means are noted."""
    means = {name: float(values.double().mean()) for name, values in others.items()}
    right = labels.cpu() == lesson.classes_of(lesson.held_out)
    count, accuracy = len(network.head), float(right.double().mean())
    lesson.figures.append(StageFigures(stage=stage, accuracy=accuracy, prototypes=count, **means))


def measure(lesson: Lesson, stage: str, network: Network) -> None:
    """TesNet's accuracy, or the soft tree's."""
    scores = network.head.class_scores(held_out_similarities(network, lesson))
    note_stage(lesson, stage, network, scores.argmax(1))


def never_predicted(network: Network, lesson: Lesson) -> list[str]:
    """Classes that win no held-out photo, nor any of a few dozen of their own."""
    won, missing = set(outputs_of(network, lesson.store, lesson.held_out)["label"].tolist()), []
    for index, label in enumerate(lesson.labels):
        if index not in won:
            own = [entry for entry in lesson.training if entry.label == label][:32]
            if index not in outputs_of(network, lesson.store, own)["label"]:
                missing.append(label)
    return missing
