"""Replacing banned prototypes with other patches, and refitting the head without them."""

import copy
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from protolens.data.manifest import Manifest
from protolens.data.photos import Photos
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Prototype
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.loop.device import pick_device
from protolens.training.loop.validation import class_indices, similarities_of
from protolens.training.models.addons import Vocabulary
from protolens.training.models.projection import Patch, describe_patches, project
from protolens.training.revision.counterexamples import blind, pasted_pairs
from protolens.training.revision.lookalikes import LookAlikes, widened
from protolens.training.revision.marks import find_marks
from protolens.training.revision.refitting import (
    IgnoringFitter,
    OverlookingStore,
    Retraining,
    on_cached_features,
)
from protolens.training.runs import Run


@dataclass(frozen=True)
class Ban:
    run: Run
    replacements: dict[int, Prototype]  # by the id that each takes the place of
    marks: list[Prototype]  # an example of each that was banned
    accuracy_before: float
    accuracy_after: float


def ban(run: Run, photos: Photos, ids: Set[int], marked: Set[str] = frozenset()) -> Ban:
    """Ban prototypes by id, and the repeated marks of the classes `marked`.

    Unnamed prototypes that look like any of these go too. `run` is left as it is.
    """
    run = replace(run, network=copy.deepcopy(run.network).to(pick_device()))
    record, head, entries = run.record, run.network.head, run.record.photos("train")
    store = FeatureStore(run.network.backbone, photos)
    store.fill(entries + record.photos("val"))
    before, alike = _accuracy(run, store), LookAlikes(store, entries)
    # Every id that ever left the model is among the banned.
    unused = itertools.count(1 + max(each.id for each in (*record.prototypes, *record.banned)))

    on_marks = _marks_to_ban(run, store, ids, marked)
    marks = describe_patches({next(unused): each for each in on_marks}, store)
    asked = [each for each in record.prototypes if each.id in ids] + marks
    resembles = alike.showing(record.prototypes, alike.patches(asked))
    removed = {
        column: each
        for column, each in enumerate(record.prototypes)
        if each.id in ids or (resembles[column] and each.name is None)
    }
    banned = [*record.banned, *marks, *removed.values()]
    patches = alike.patches(banned)

    with tempfile.TemporaryDirectory() as scratch:
        torch.manual_seed(record.recipe.seed)
        pairs = pasted_pairs(store, entries, alike, patches)
        if isinstance(head.addon, Vocabulary):
            blind(head.addon, pairs)
        training = Retraining(
            Manifest(photos.root, record.labels, record.manifest, []),
            OverlookingStore(store, alike, patches),
            IgnoringFitter(on_cached_features(record.recipe), Path(scratch), pairs),
        )
        chosen = _choose_again(run, training, removed)
        training.refit(run.network)

    fresh = describe_patches({next(unused): each for each in chosen}, store)
    replacements = dict(zip((each.id for each in removed.values()), fresh, strict=True))
    prototypes = [replacements.get(each.id, each) for each in record.prototypes]
    figures = training.validation.stages[-1].model_copy(update={"stage": "revised"})
    changes = {
        "prototypes": prototypes,
        "decision": head.decision_record(record.labels, [each.id for each in prototypes]),
        "banned": banned,
        "stages": [*record.stages, figures],
        "never_predicted": training.validation.never_predicted(head, entries),
    }
    after = _accuracy(run, store)
    revised = replace(run, record=record.model_copy(update=changes), network=run.network.cpu())
    return Ban(revised, replacements, marks, before, after)


def _marks_to_ban(run: Run, store: FeatureStore, ids: Set[int], marked: Set[str]) -> list[Patch]:
    """Those that were asked for, and those that a banned prototype answers to."""
    marks = {mark.patch.entry.label: mark for mark in find_marks(run, store)}
    if unmarked := marked - marks.keys():
        raise UserError(f"No repeated mark was found in a class named {min(unmarked)!r}.")
    return [
        mark.patch for label, mark in marks.items() if label in marked or ids & {*mark.prototypes}
    ]


def _choose_again(run: Run, training: Retraining, removed: dict[int, Prototype]) -> list[Patch]:
    """A new source patch for each column of `removed`, clear of look-alikes and of those in use."""
    head, grid, in_use = run.network.head, run.record.grid, defaultdict(list)
    for each in run.record.prototypes:
        in_use[each.source].append(each.cell)

    def barred(entries: list[Entry], cells: Tensor) -> Tensor:
        used = torch.zeros_like(cells[..., 0], dtype=torch.bool)
        for row, entry in zip(used, entries, strict=True):
            row[in_use[entry.hash]] = True
        return training.overlooking.banned_cells(cells) | widened(used, grid, grid.window // 2)

    columns = torch.zeros_like(head.sources[:, 0], dtype=torch.bool)
    columns[list(removed)] = True
    found = project(
        head, training.recipe, training.store, training.entries, training.labels, columns, barred
    )
    if lost := removed.keys() - found.keys():
        raise UserError(
            f"Prototype {removed[min(lost)].id} cannot be replaced: every patch that could take "
            "its place looks like a banned one. Ban fewer, or add other photos and train again."
        )
    return [found[column] for column in removed]


def _accuracy(run: Run, store: FeatureStore) -> float:
    """Of the decision that is exported, on the validation photos."""
    head, entries = run.network.head, run.record.photos("val")
    labels = head.decide(similarities_of(head, store, entries))["label"].cpu()
    return float((labels == class_indices(entries, run.record.labels)).double().mean())
