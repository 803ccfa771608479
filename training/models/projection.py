"""Projection: choosing the real training patch that each prototype becomes."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from protolens.runtime.boxes import cell_box, percentile_box, seen_box
from protolens.runtime.images import Encoded
from protolens.runtime.parallel import in_order, progress
from protolens.schemas.reasoning import Prototype
from protolens.schemas.run import Entry
from protolens.training.loop.lesson import Lesson
from protolens.training.models.head import Head
from protolens.training.models.similarity import similarity_maps

_PHOTOS_AT_ONCE, _NEARLY_AS_WELL = 64, 0.15


class Patch(NamedTuple):
    entry: Entry
    cell: int


@torch.no_grad()
def project(
    head: Head,
    lesson: Lesson,
    columns: Tensor | None = None,
    barred: Callable[[list[Entry], Tensor], Tensor] | None = None,
) -> dict[int, Patch]:
    """Set `head.sources` to each prototype's nearest allowed patch, and say which that is.

    `columns` [P] limits it to some prototypes, or [K, P] each to some classes. `barred` marks cells
    [N, U] that may not be chosen, given the photos and their features [N, U, C].
    """
    store, recipe = lesson.store, lesson.recipe
    allowed = head.source_classes() if columns is None else columns
    allowed = allowed if allowed.ndim == 2 else head.source_classes() & allowed
    best = torch.full((len(head.vectors),), -torch.inf)
    by_label, patches = defaultdict(list), {}
    for entry in lesson.training:
        by_label[entry.label].append(entry)
    chunks = [
        (index, by_label[label][start : start + _PHOTOS_AT_ONCE])
        for index, label in enumerate(lesson.labels)
        if allowed[index].any()
        for start in range(0, len(by_label[label]), _PHOTOS_AT_ONCE)
    ]
    for index, chunk in progress(chunks, "Projecting", len(chunks), "batch"):
        features, eligible = store.load(chunk), allowed[index].nonzero()[:, 0]
        places = store.source_cells(features, recipe.source_share)
        cells = features.cells.take_along_dim(places[..., None], 1)
        maps = similarity_maps(head.similarity, head.addon(cells), head.vectors[eligible]).cpu()
        maps[lesson.unmarked(chunk, maps.shape[1])] = -torch.inf
        if barred is not None:
            maps[barred(chunk, features.cells).cpu().gather(1, places.cpu())] = -torch.inf
        for column, (photo, place, value) in zip(
            eligible.tolist(), _choose(maps, recipe.distinct_sources), strict=True
        ):
            if value > best[column]:
                best[column], head.sources[column] = value, cells[photo, place]
                patches[column] = Patch(chunk[photo], int(places[photo, place]))
    return dict(sorted(patches.items()))


@torch.no_grad()
def keep_earlier_patches(head: Head, patches: list[Patch], lesson: Lesson) -> list[Patch]:
    """Put an earlier run's patches back where they do nearly as well, and named ones anyway."""
    patches, entries = list(patches), {entry.hash: entry for entry in lesson.training}
    earlier = [
        (Patch(entries[each.source], each.cell), each.name is not None)
        for each in lesson.guidance.earlier_patches
        if each.source in entries and entries[each.source].label == each.label
    ]
    wanted = {patch for patch, _ in earlier}
    free = [column for column, patch in enumerate(patches) if patch not in wanted]
    for patch, named in sorted(earlier, key=lambda each: not each[1]):
        columns = [column for column in free if patches[column].entry.label == patch.entry.label]
        if patch in patches or not columns:
            continue
        feature = lesson.store.load([patch.entry]).cells[0, patch.cell]
        loss, column = min(
            (head.cosine_to(at, head.sources[at]) - head.cosine_to(at, feature), at)
            for at in columns
        )
        if named or loss <= _NEARLY_AS_WELL:
            patches[column], head.sources[column] = patch, feature
            free.remove(column)
    return patches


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


def describe_patches(patches: dict[int, Patch], lesson: Lesson, head: Head) -> list[Prototype]:
    """Records for patches by prototype id, in the order given."""
    sight, store = lesson.sight, lesson.store

    def describe(item: tuple[int, Patch]) -> Prototype:
        id_, (entry, cell) = item
        _, (width, height) = Encoded(store.photos.read(entry), 1).upright()
        if corners := store.corners(entry, cell):
            box = seen = seen_box(corners, sight.size, width, height)
        else:
            box, seen = cell_box(cell, sight.grid, width, height), (0, 0, width, height)
            if sight.grid.percentile_boxes:
                latent = head.addon(store.load([entry]).cells)
                values = similarity_maps(head.similarity, latent, latent[:, cell]).flatten()
                x0, y0, x1, y1 = wide = percentile_box(values.cpu().numpy(), width, height)
                # A bundle may show at most half of a photo.
                box = wide if (x1 - x0) * (y1 - y0) <= width * height / 2 else box
        place = {"cell": cell, "box": box, "seen": seen, "corners": corners}
        return Prototype.model_validate(
            place | {"id": id_, "label": entry.label, "source": entry.hash}
        )

    return list(in_order(describe, list(patches.items())))
