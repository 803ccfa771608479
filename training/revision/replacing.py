"""Choosing the patches that take the places of banned prototypes."""

import copy
from collections import defaultdict
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Box, Grid, Prototype, Reasoning
from protolens.schemas.run import Entry
from protolens.training.loop.lesson import Lesson
from protolens.training.models.head import Head
from protolens.training.models.projection import Patch, project
from protolens.training.revision.lookalikes import LookAlikes
from protolens.training.revision.marks import Mark


def choose_again(
    head: Head,
    lesson: Lesson,
    model: Reasoning,
    removed: dict[int, Prototype],
    alike: LookAlikes,
    marks: list[Mark],
) -> list[Patch]:
    """For each column of `removed`, a patch of the same class that shows nothing banned."""
    in_use: dict[str, set[Box | int | None]] = defaultdict(set)
    for each in model.prototypes:
        in_use[each.source].add(each.corners or each.cell)

    @cache
    def free_places(entry: Entry) -> list[Box | int | None]:
        """Each cell as `in_use` would list it, or None if a banned mark lies on it."""
        corners = enumerate(lesson.store.corners(entry, cell) for cell in range(model.cell_count))
        return [
            None if any(m.touches(model, entry.label, cell, box) for m in marks) else box or cell
            for cell, box in corners
        ]

    def barred(limit: float, distinct: bool, entries: list[Entry], cells: Tensor) -> Tensor:
        used = [
            [at is None or (distinct and at in in_use[entry.hash]) for at in free_places(entry)]
            for entry in entries
        ]
        resembling = alike.likeness(cells).cpu() >= limit
        return _with_neighbours(resembling | torch.tensor(used), model.grid)

    # From the strictest. A class of few photos can have all its regions in use.
    rules = [partial(barred, limit, True) for limit in alike.limits]
    rules.append(partial(barred, alike.alike, False))
    found: list[Patch] = []
    every_column = torch.arange(len(head.sources), device=head.sources.device)
    for column, old in removed.items():
        own = copy.copy(lesson)  # It shares the store.
        own.training = [entry for entry in lesson.training if entry.label == old.label]
        tries = (project(head, own, every_column == column, each) for each in rules)
        if not (patches := next(filter(None, tries), None)):
            raise UserError(
                f"Prototype {old.id} cannot be replaced: every patch that could take its place "
                "shows what is banned. Ban less, or change the photos and train again."
            )
        entry, cell = patches[column]
        in_use[entry.hash].add(free_places(entry)[cell])
        found.append(Patch(entry, cell))
    return found


def _with_neighbours(cells: Tensor, grid: Grid) -> Tensor:
    """cells [N, U], and each whose box holds one of them."""
    image = cells.unflatten(1, (-1, grid.side, grid.side)).float()
    return functional.max_pool2d(image, grid.window, 1, grid.window // 2).flatten(1) > 0
