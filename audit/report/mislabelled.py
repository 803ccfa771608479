"""The photos whose label a probe that never saw them, nor their relatives, disputes the most."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from protolens.data.splitting import FOLDS, folds
from protolens.schemas.run import Entry
from protolens.training.features.scatter import held_out_cosines
from protolens.training.features.store import FeatureStore
from protolens.training.loop.concatenation import concatenate


class Suspect(NamedTuple):
    entry: Entry
    likelier: str
    lead: float  # of that class's cosine over the label's


def likely_mislabelled(entries: Sequence[Entry], store: FeatureStore) -> list[Suspect]:
    """Every photo that looks more like another class than like its own, the clearest first."""
    labels = {label: at for at, label in enumerate(sorted({each.label for each in entries}))}
    names, places = list(labels), folds(list(entries))
    classes = torch.tensor([labels[each.label] for each in entries])
    fold = torch.tensor([places[each.path] for each in entries])
    digests = (store.digest(features).summary for features in store.stream(entries))
    cosines = held_out_cosines(concatenate(digests, len(entries)), classes, fold)

    # A class that lies wholly in a photo's fold was unknown to that photo's probe.
    known = torch.stack([classes[fold != at].bincount(minlength=len(names)) for at in range(FOLDS)])
    best, likelier = cosines.masked_fill((known == 0)[fold], -torch.inf).max(1)
    leads = (best - cosines.gather(1, classes[:, None])[:, 0]) * (known[fold, classes] > 0)
    suspects = (
        Suspect(entry, names[other], lead)
        for entry, other, lead in zip(entries, likelier.tolist(), leads.tolist(), strict=True)
        if lead > 0
    )
    return sorted(suspects, key=lambda each: -each.lead)
