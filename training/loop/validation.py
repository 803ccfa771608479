"""Accuracy on the validation split, in torch, after each stage."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from protolens.schemas.run import Entry, StageFigures
from protolens.training.features.scatter import Probe
from protolens.training.features.statistics import summarise
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate
from protolens.training.models.head import Head
from protolens.training.models.prototree.head import TreeHead


def class_indices(entries: list[Entry], labels: list[str]) -> Tensor:
    index = {label: number for number, label in enumerate(labels)}
    return torch.tensor([index[entry.label] for entry in entries])


@torch.no_grad()
def similarities_of(head: Head, store: FeatureStore, entries: list[Entry]) -> Tensor:
    """[N, P]."""
    parts = (head.match(batch.cells).similarities for batch in store.stream(entries, 4))
    return concatenate(parts, len(entries))


@dataclass
class Validation:
    store: FeatureStore
    entries: list[Entry]
    labels: list[str]
    stages: list[StageFigures] = field(default_factory=list)

    def measure(self, stage: str, head: Head) -> None:
        """TesNet's accuracy, or the soft tree's."""
        self._similarities = similarities_of(head, self.store, self.entries)
        self._add(stage, head, head.class_scores(self._similarities).argmax(1))

    def measure_hard_rules(self, head: TreeHead) -> None:
        """For the tree that was last measured."""
        soft = head.class_scores(self._similarities).argmax(1)
        self._add("max-path", head, head.max_path_labels(self._similarities), soft)
        greedy = head.decide(self._similarities)
        self._add("greedy", head, greedy["label"], soft, greedy["path"].abs().sum(1))

    def probe_accuracy(self, probe: Probe) -> float:
        parts = (probe.cosines(summarise(each)) for each in self.store.stream(self.entries))
        return self._accuracy(concatenate(parts, len(self.entries)).argmax(1))

    def never_predicted(self, head: Head, training: list[Entry]) -> list[str]:
        """Classes that win no validation photo, nor any of a few dozen of their own."""
        won = set(head.decide(self._similarities)["label"].tolist())
        missing = []
        for index, label in enumerate(self.labels):
            if index not in won:
                own = [entry for entry in training if entry.label == label][:32]
                if index not in head.decide(similarities_of(head, self.store, own))["label"]:
                    missing.append(label)
        return missing

    def _accuracy(self, predicted: Tensor) -> float:
        return _mean(predicted.cpu() == class_indices(self.entries, self.labels))

    def _add(
        self,
        stage: str,
        head: Head,
        predicted: Tensor,
        soft: Tensor | None = None,
        steps: Tensor | None = None,
    ) -> None:
        self.stages.append(
            StageFigures(
                stage=stage,
                accuracy=self._accuracy(predicted),
                prototypes=len(head.vectors),
                fidelity=None if soft is None else _mean(predicted == soft),
                path_length=None if steps is None else _mean(steps),
            )
        )


def _mean(values: Tensor) -> float:
    return float(values.double().mean())
