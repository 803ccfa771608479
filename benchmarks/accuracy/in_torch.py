"""Figures from a run's cached features, for comparisons that need no export."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from protolens.audit import prototype_scores
from protolens.audit.annotations import Keypoints
from protolens.schemas.run import Entry
from protolens.training.features.statistics import gather_statistics
from protolens.training.features.store import FeatureStore
from protolens.training.loop.validation import Validation, class_indices
from protolens.training.models.prototree.head import TreeHead
from protolens.training.runs import Run


def filled_store(run: Run, entries: list[Entry], noisy: bool = False) -> FeatureStore:
    store = FeatureStore(run.network.backbone, run.photos(), noisy)
    store.fill(entries)
    return store


def decision_figures(run: Run, entries: list[Entry]) -> str:
    head, figures = (
        run.network.head,
        Validation(filled_store(run, entries), entries, run.record.labels),
    )
    figures.measure("soft", head)
    if not isinstance(head, TreeHead):
        return f"{figures.stages[-1].accuracy:.1%}"
    figures.measure_hard_rules(head)
    hard = figures.stages[-1]
    return (
        f"{hard.accuracy:.1%}, {hard.prototypes} prototypes, path {hard.path_length:.1f}, "
        f"fidelity {hard.fidelity:.1%}"
    )


def probe_accuracy(run: Run, entries: list[Entry]) -> float:
    training, labels = run.record.photos("train"), run.record.labels
    store = filled_store(run, training + entries)
    probe = gather_statistics(store, training, class_indices(training, labels)).probe
    return Validation(store, entries, labels).probe_accuracy(probe)


def consistency_and_stability(run: Run, entries: list[Entry], parts: Path) -> tuple[float, float]:
    table, head = Keypoints(parts), run.network.head
    seen = prototype_scores.speaks_for(head)[class_indices(entries, run.record.labels)]
    photos, prototypes = np.nonzero(seen)
    sizes = (run.photos().decode(entry, 1) for entry in entries)
    keypoints = np.stack(
        [
            table.places(run.photos().root / entry.path, photo.width, photo.height)
            for entry, photo in zip(entries, sizes, strict=True)
        ]
    )[photos]

    def peaks(noisy: bool) -> Iterator[np.ndarray]:
        batches = filled_store(run, entries, noisy).stream(entries, 1)
        for features, own in zip(batches, seen, strict=True):
            with torch.no_grad():
                yield prototype_scores.peaks(head.match(features.cells).maps[0].T[own].numpy())

    clean, noisy = (np.concatenate(list(peaks(each))) for each in (False, True))
    return (
        prototype_scores.consistency(clean, keypoints, prototypes).mean(),
        prototype_scores.stability(clean, noisy, keypoints, prototypes).mean(),
    )
