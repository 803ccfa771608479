"""Which cells of a training photo tell its class. This teaches the chooser, and is not exported."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from protolens.runtime.parallel import progress
from protolens.schemas.run import Entry
from protolens.training.features.store import WholePhotoStore
from protolens.training.loop.concatenation import concatenate
from protolens.training.loop.device import fast_dtype

# A photo is compared with this many of its own class, and as many of the nearest other classes.
_COMPARED, _RIVAL_CLASSES = 12, 4
# A cell must be found again in this many photos, so that one chance likeness counts for little.
_AGREEING = 3


def class_relevance(store: WholePhotoStore, entries: list[Entry]) -> Tensor:
    """[N, U]: how much better each cell is found again in its own class than in rival classes.

    Cells are compared one by one, so a small defect stands out as much as a large object.
    """
    members = defaultdict(list)
    for index, entry in enumerate(entries):
        members[entry.label].append(index)
    groups = list(members.values())
    means = concatenate((each.cells.mean(1) for each in store.stream(entries)), len(entries))
    centre = means.mean(0)
    centres = functional.normalize(torch.stack([means[each].mean(0) for each in groups]) - centre)
    closeness = (centres @ centres.T).fill_diagonal_(-torch.inf)
    rivals = closeness.topk(min(_RIVAL_CLASSES, len(groups) - 1)).indices.tolist()

    def cells(indices: list[int]) -> Tensor:
        centred = store.load([entries[index] for index in indices]).cells - centre
        return functional.normalize(centred, dim=2).to(fast_dtype(store.device))

    def leads() -> Iterator[Tensor]:
        for own, near in zip(groups, rivals, strict=True):
            others = cells([i for each in near for i in groups[each][: _COMPARED // len(near)]])
            kin = cells(own[:_COMPARED])
            for index in own:
                photo = cells([index])[0]
                unrelated = [not _related(entries[index], entries[i]) for i in own[:_COMPARED]]
                found = _found_again(photo, kin[unrelated]) if any(unrelated) else 1
                yield (found - _found_again(photo, others)).relu()[None].cpu()

    found = concatenate(progress(leads(), "Finding what tells", len(entries)), len(entries))
    return found[torch.tensor([index for own in groups for index in own]).argsort()]


def _found_again(photo: Tensor, others: Tensor) -> Tensor:
    """[U]: for a photo's cells [U, C], their best cosine in the closest few of [M, U, C]."""
    best = (others.flatten(0, 1) @ photo.T).unflatten(0, others.shape[:2]).amax(1).float()
    return best.topk(min(_AGREEING, len(best)), dim=0).values.mean(0)


def _related(one: Entry, other: Entry) -> bool:
    return one is other or (one.group is not None and one.group == other.group)
