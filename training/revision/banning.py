"""Replacing banned prototypes with other patches, and refitting the head without them."""

import copy
import itertools
import tempfile
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from schemas.errors import UserError
from schemas.reasoning import Prototype
from schemas.recipe import Recipe, Stage
from schemas.run import Entry, RunRecord
from training.data.manifest import Manifest
from training.device import pick_device
from training.features import FeatureStore
from training.feeds import Feed
from training.figures import class_indices, similarities_of
from training.fitting import Fitter, Objective
from training.head import Head
from training.photos import Photos
from training.pipeline import Training
from training.projection import Patch, describe_patches, project
from training.revision.counterexamples import Ignoring, pasted_pairs
from training.revision.lookalikes import LookAlikes, widened
from training.revision.marks import find_marks
from training.runs import Run

# For the papers' recipes, which do not train the add-on after projection.
_GENTLE_ANCHORING = Stage(epochs=5, addon_rate=1e-4)
_LEAST_EPOCH = 2000


@dataclass(frozen=True)
class Ban:
    run: Run
    replacements: dict[int, Prototype]  # by the id that each takes the place of
    marks: list[Prototype]  # an example of each that was banned
    accuracy_before: float
    accuracy_after: float


@dataclass(frozen=True)
class _IgnoringFitter(Fitter):
    pairs: Tensor

    def fit(self, title: str, stage: Stage, objective: Objective, feed: Feed) -> None:
        objective = Ignoring(objective, self.pairs) if stage.addon_rate else objective
        super().fit(title, stage, objective, feed)


def ban(run: Run, photos: Photos, ids: Set[int], marked: Set[str] = frozenset()) -> Ban:
    """Ban prototypes by id, and the repeated marks of the classes `marked`.

    Unnamed prototypes that look like any of these go too. `run` is left as it is.
    """
    run = replace(run, network=copy.deepcopy(run.network).to(pick_device()))
    record, network = run.record, run.network
    recipe, head = _on_cached_features(record.recipe), network.head
    manifest = Manifest(photos.root, record.labels, record.manifest, [])
    with tempfile.TemporaryDirectory() as scratch:
        fitter = Fitter(recipe, Path(scratch))
        fitter.seed("revision")
        training = Training(manifest, recipe, network.backbone, fitter)
        before = _accuracy(head, training)

        alike, unused = LookAlikes(training.store, training.entries), _unused_ids(record)
        marks = _marks_to_ban(run, training.store, ids, marked)
        on_marks = describe_patches({next(unused): each for each in marks}, training.store)
        asked = [each for each in record.prototypes if each.id in ids] + on_marks
        resembles = alike.among(head.sources, alike.patches(asked)).tolist()
        removed = {
            column: each
            for column, each in enumerate(record.prototypes)
            if each.id in ids or (resembles[column] and each.name is None)
        }
        banned = [*record.banned, *on_marks, *removed.values()]
        patches = alike.patches(banned)
        chosen = _choose_again(head, training, record.prototypes, removed, alike, patches)

        pairs = pasted_pairs(training.store, training.entries, alike, patches)
        training.fitter = _IgnoringFitter(recipe, Path(scratch), pairs)
        training.refit(network)

    fresh = describe_patches({next(unused): each for each in chosen}, training.store)
    replacements = dict(zip((each.id for each in removed.values()), fresh, strict=True))
    prototypes = [replacements.get(each.id, each) for each in record.prototypes]
    figures = training.validation.stages[-1].model_copy(update={"stage": "revised"})
    changes = {
        "prototypes": prototypes,
        "decision": head.decision_record(record.labels, [each.id for each in prototypes]),
        "banned": banned,
        "stages": [*record.stages, figures],
        "never_predicted": training.validation.never_predicted(head, training.entries),
    }
    after = _accuracy(head, training)
    revised = replace(run, record=record.model_copy(update=changes), network=network.cpu())
    return Ban(revised, replacements, on_marks, before, after)


def _marks_to_ban(run: Run, store: FeatureStore, ids: Set[int], marked: Set[str]) -> list[Patch]:
    """Those that were asked for, and those that a banned prototype answers to."""
    marks = {mark.patch.entry.label: mark for mark in find_marks(run, store)}
    for label in sorted(marked - marks.keys()):
        raise UserError(f"No repeated mark was found in a class named {label!r}.")
    return [
        mark.patch for label, mark in marks.items() if label in marked or ids & {*mark.prototypes}
    ]


def _unused_ids(record: RunRecord) -> Iterator[int]:
    """Every id that ever left the model is among the banned."""
    return itertools.count(1 + max(each.id for each in (*record.prototypes, *record.banned)))


def _on_cached_features(recipe: Recipe) -> Recipe:
    """The backbone stays as training left it, whatever the recipe did with it."""
    anchoring = recipe.anchoring if recipe.anchoring.epochs else _GENTLE_ANCHORING
    epoch = {"views_per_epoch": 1, "least_epoch": recipe.least_epoch or _LEAST_EPOCH}
    return recipe.model_copy(update={"augmentation": "features", "anchoring": anchoring, **epoch})


def _choose_again(
    head: Head,
    training: Training,
    prototypes: list[Prototype],
    removed: dict[int, Prototype],
    alike: LookAlikes,
    banned: Tensor,
) -> list[Patch]:
    """A new source patch for each column of `removed`, clear of look-alikes and of those in use."""
    grid = training.backbone.grid
    in_use: dict[str, list[int]] = {}
    for each in prototypes:
        in_use.setdefault(each.source, []).append(each.cell)

    def barred(entries: list[Entry], cells: Tensor) -> Tensor:
        marked = alike.among(cells, banned)
        for row, entry in zip(marked, entries, strict=True):
            row[in_use.get(entry.hash, [])] = True
        return widened(marked, grid, grid.window - 1)

    found: dict[int, Patch] = {}
    # A mark can fill all the salient cells, to which the recipe keeps its choice.
    for recipe in (training.recipe, training.recipe.model_copy(update={"source_share": 1})):
        if missing := sorted(removed.keys() - found.keys()):
            columns = torch.zeros(len(prototypes), dtype=torch.bool, device=head.sources.device)
            columns[missing] = True
            found |= project(
                head, recipe, training.store, training.entries, training.labels, columns, barred
            )
    for column, prototype in removed.items():
        if column not in found:
            raise UserError(
                f"Prototype {prototype.id} cannot be replaced: every patch that could take its "
                "place looks like a banned one. Ban fewer, or add other photos and train again."
            )
    return [found[column] for column in removed]


def _accuracy(head: Head, training: Training) -> float:
    """Of the decision that is exported, on the validation photos."""
    entries = training.validation.entries
    labels = head.decide(similarities_of(head, training.store, entries))["label"].cpu()
    return float((labels == class_indices(entries, training.labels)).double().mean())
