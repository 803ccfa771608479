"""Teaching choosers what to look at, from what tells the classes apart and from any masks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from protolens.data.marking import Marking
from protolens.runtime.parallel import progress
from protolens.schemas.run import Entry
from protolens.training.features.chooser import Chooser, Glance
from protolens.training.features.relevance import class_relevance
from protolens.training.features.store import WholePhotoStore
from protolens.training.loop.concatenation import concatenate, concatenate_columns
from protolens.training.loop.device import from_first_rank, on_each_core

# A quicker glance must catch this share of what the closest one does, on every fifth photo.
_NEARLY, _HELD_BACK = 0.96, 5
# How many times as much the masks weigh, in all, as the photos without one.
_MASKS_WEIGH = 3


def taught_choosers(
    glances: Sequence[Glance],
    like: Chooser,
    whole: WholePhotoStore,
    entries: list[Entry],
    masks: Marking,
) -> list[Chooser]:
    """One for each idea of what matters, with the quickest of `glances` that will do."""
    count, size, side = like.windows.count, like.windows.size, like.side
    seers = [Chooser(glance, count, size, side) for glance in glances]

    def glance_at(entry: Entry) -> list[Tensor]:
        canvas = torch.tensor(whole.photos.decode(entry, like.windows.canvas).pixels[None])
        return [each.glance_at(canvas.to(whole.device)).cpu().bfloat16() for each in seers]

    seen = progress(on_each_core(glance_at, entries), "Glancing", len(entries))
    cells = concatenate_columns(seen, len(entries))
    held_back, choosers = torch.arange(len(entries)) % _HELD_BACK == 0, []
    for relevance in _relevances(whole, entries, masks):
        rivals, caught = [Chooser(glance, count, size, side) for glance in glances], []
        for chooser, own in zip(rivals, cells, strict=True):
            chooser.fit(own[~held_back], relevance[~held_back])
            caught.append(chooser.caught(own[held_back], relevance[held_back]))
        shares = from_first_rank(torch.tensor(caught))
        choosers.append(rivals[int((shares >= _NEARLY * shares[-1]).int().argmax())])
    return choosers


def _relevances(whole: WholePhotoStore, entries: list[Entry], masks: Marking) -> list[Tensor]:
    """[N, U]. The backbone's saliency keeps a chooser off the clutter, but overlooks a defect."""
    relevance = class_relevance(whole, entries)
    saliency = concatenate((each.saliency for each in whole.stream(entries)), len(entries))
    ideas = [relevance * saliency.cpu(), relevance**3]
    if not (masked := [at for at, entry in enumerate(entries) if entry in masks]):
        return ideas
    areas = np.stack([masks.area(entries[at], whole.backbone.grid.side) for at in masked])
    marked = torch.nn.functional.normalize(torch.from_numpy(areas).flatten(1), p=1)
    for idea in ideas:
        idea[masked] = 0
        idea *= float(marked.sum()) / _MASKS_WEIGH / idea.sum().clamp(min=1e-12)
        idea[masked] = marked
    return ideas
