"""Projection: choosing the real training patch that each prototype becomes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from protolens.runtime.boxes import cell_box
from protolens.runtime.images import Encoded
from protolens.runtime.parallel import in_order, progress
from protolens.schemas.reasoning import Prototype, Similarity
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry
from protolens.training.features.statistics import telling_count
from protolens.training.features.store import FeatureStore
from protolens.training.models.head import Head
from protolens.training.models.similarity import similarity_maps

_PHOTOS_AT_ONCE = 64
_SHARPNESS_PHOTOS, _RUNNERS_UP = 12, 8


@dataclass(frozen=True)
class Patch:
    entry: Entry
    cell: int


@torch.no_grad()
def project(
    head: Head,
    recipe: Recipe,
    store: FeatureStore,
    entries: list[Entry],
    labels: list[str],
    columns: Tensor | None = None,
    barred: Callable[[list[Entry], Tensor], Tensor] | None = None,
) -> dict[int, Patch]:
    """Set `head.sources` to each prototype's nearest allowed patch, and say which that is.

    `columns` [P] limits it to some prototypes. `barred` marks cells [N, U] that may not be chosen,
    given the photos and their features [N, U, C].
    """
    allowed = head.source_classes() if columns is None else head.source_classes() & columns
    prototypes = head.prototypes()
    best = torch.full((len(prototypes),), -torch.inf)
    by_label, patches = defaultdict(list), {}
    for entry in entries:
        by_label[entry.label].append(entry)
    chunks = [
        (index, by_label[label][start : start + _PHOTOS_AT_ONCE])
        for index, label in enumerate(labels)
        if allowed[index].any()
        for start in range(0, len(by_label[label]), _PHOTOS_AT_ONCE)
    ]
    for index, chunk in progress(chunks, "Projecting", len(chunks), "batch"):
        features, eligible = store.load(chunk), allowed[index].nonzero()[:, 0]
        relevance = store.relevance(chunk, features)
        total = relevance.shape[1]
        salient = relevance.topk(min(total, max(round(total * recipe.source_share), 16))).indices
        cells = features.cells[torch.arange(len(chunk))[:, None], salient]
        latent = head.addon(cells)
        maps = similarity_maps(head.similarity, latent, prototypes[eligible]).cpu()
        if recipe.source_sharpness:
            photos = head.addon(features.cells[:_SHARPNESS_PHOTOS])
            lead = sharpness(head.similarity, latent, photos).cpu()
            maps += recipe.source_sharpness * lead[..., None]
        if recipe.source_share < 1:
            # Not barred, so that a class with very few photos still finds distinct patches.
            maps[torch.arange(salient.shape[1]) >= telling_count(relevance)[:, None]] -= 10
        if barred is not None:
            maps[barred(chunk, features.cells).cpu().gather(1, salient.cpu())] = -torch.inf
        for column, (photo, place, value) in zip(
            eligible.tolist(), _choose(maps, recipe.distinct_sources), strict=True
        ):
            if value > best[column]:
                best[column], head.sources[column] = value, cells[photo, place]
                patches[column] = Patch(chunk[photo], int(salient[photo, place]))
    return patches


def sharpness(kind: Similarity, patches: Tensor, photos: Tensor) -> Tensor:
    """[N, S]: how far a patch's best cell leads the next few, on average over the other photos.

    `patches` [N, S, D] are from N photos, and `photos` [M, U, D] is the first M of them, whole.
    """
    maps = similarity_maps(kind, photos, patches.flatten(0, 1)).mT
    top = maps.topk(min(_RUNNERS_UP + 1, maps.shape[2])).values
    leads = (top[..., 0] - top[..., 1:].mean(2)).unflatten(1, patches.shape[:2])
    others = 1 - torch.eye(len(photos), len(patches), device=leads.device)[..., None]
    return (leads * others).sum(0) / others.sum(0).clamp(min=1)


def _choose(maps: Tensor, distinct: bool) -> list[tuple[int, int, float]]:
    """For each column of maps [N, U, P]: its photo, its cell and the similarity there.

    Distinct choices take another photo while there is one, and never the same patch.
    """
    penalty, choices = torch.zeros(maps.shape[:2]), []
    for column in maps.unbind(2):
        photo, place = divmod(int((column - penalty).argmax()), maps.shape[1])
        choices.append((photo, place, float(column[photo, place])))
        if distinct:
            penalty[photo] += 2
            penalty[photo, place] += 1000
    return choices


def describe_patches(patches: dict[int, Patch], store: FeatureStore) -> list[Prototype]:
    """Records for patches by prototype id, in the order given."""

    def describe(item: tuple[int, Patch]) -> Prototype:
        id_, patch = item
        _, size = Encoded(store.photos.read(patch.entry), 1).upright()
        box = cell_box(patch.cell, store.backbone.grid, *size)
        return Prototype(
            id=id_, label=patch.entry.label, source=patch.entry.hash, cell=patch.cell, box=box
        )

    return list(in_order(describe, list(patches.items())))
