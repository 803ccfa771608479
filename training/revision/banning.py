"""A ban from start to end: what goes, and the run that is left."""

import copy
import itertools
from collections.abc import Iterable, Set
from contextlib import nullcontext
from dataclasses import dataclass, replace

from protolens.data.photos import Photos
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Prototype
from protolens.training.loop.device import pick_device
from protolens.training.models.projection import describe_patches
from protolens.training.revision.lookalikes import LookAlikes
from protolens.training.revision.marks import Mark, find_marks
from protolens.training.revision.pasting import blinded, eraser, moments, turn_away
from protolens.training.revision.refitting import accuracy, lesson_for, measured, refit
from protolens.training.revision.replacing import choose_again
from protolens.training.runs import Run
from protolens.training.sentences.naming import suggest_names


@dataclass(frozen=True)
class Ban:
    run: Run
    replacements: dict[int, Prototype]  # by the id that each takes the place of
    marks: list[Mark]  # that were not banned before
    accuracy_before: float
    accuracy_after: float


def ban(run: Run, photos: Photos, ids: Set[int], marked: Set[str] = frozenset()) -> Ban:
    """Ban prototypes by id, and the repeated marks of the classes `marked`.

    Prototypes that show such a mark go too, as do unnamed look-alikes. `run` is left as it is.
    """
    if run.record.recipe.members > 1:
        raise UserError(
            "A ban needs a run of one member. Train the members with different seeds, revise each, "
            "and export them together."
        )
    run = replace(run, network=copy.deepcopy(run.network).to(pick_device()))
    record, network, head = run.record, run.network, run.network.head
    marks = _banned_marks(run, photos, ids, marked)
    new_marks, lesson = [each for each in marks if not each.banned], lesson_for(run, photos)
    before = accuracy(network, lesson)
    if new_marks and network.chooser:
        turn_away(network.chooser, lesson, marks)
        lesson = lesson_for(run, photos)

    def on_mark(patch: Prototype) -> bool:
        return any(
            patch == mark.as_record(patch.id)
            or mark.touches(record, patch.label, patch.cell, patch.corners)
            for mark in marks
        )

    def removed_for(patches: Iterable[Prototype]) -> dict[int, Prototype]:
        resembles = LookAlikes(lesson, [p for p in patches if not on_mark(p)]).among(head.sources)
        return {
            column: each
            for column, each in enumerate(record.prototypes)
            if each.id in ids or on_mark(each) or (resembles[column] and each.name is None)
        }

    added = removed_for(each for each in record.prototypes if each.id in ids)
    # Training may have picked what an earlier ban covers. That goes too, but widens no ban.
    removed = dict(sorted((removed_for(record.banned) | added).items()))
    known = (*record.prototypes, *record.banned)
    unused = itertools.count(max(record.unused_id, 1 + max(each.id for each in known)))
    banned = [*record.banned, *(m.as_record(next(unused)) for m in new_marks), *added.values()]
    # What lies beside a mark is not banned with it.
    alike = LookAlikes(lesson, [each for each in banned if not on_mark(each)])

    hidden = eraser([moments(lesson, each) for each in marks]) if marks else None
    with nullcontext() if hidden is None else blinded(head.addon, hidden.to(lesson.store.device)):
        head.settle()
        chosen = choose_again(head, lesson, record, removed, alike, marks)
        refit(network, lesson)

    fresh = describe_patches({next(unused): each for each in chosen}, lesson, head)
    replacements = dict(zip((each.id for each in removed.values()), fresh, strict=True))
    prototypes = [replacements.get(each.id, each) for each in record.prototypes]
    decision = head.decision_record(record.labels, [each.id for each in prototypes])
    changes = {"prototypes": prototypes, "decision": decision, "banned": banned}
    record = record.model_copy(update={**changes, "unused_id": next(unused)})
    record = measured(record, network, lesson, "revised")
    revised = suggest_names(replace(run, record=record, network=network.cpu()), photos)
    return Ban(revised, replacements, new_marks, before, record.stages[-1].accuracy)


def _banned_marks(run: Run, photos: Photos, ids: Set[int], marked: Set[str]) -> list[Mark]:
    """Those of earlier bans, those that were asked for, and those that a banned prototype shows."""
    marks = {mark.entry.label: mark for mark in find_marks(run, run.store(photos))}
    if unmarked := marked - marks.keys():
        raise UserError(f"No repeated mark was found in a class named {min(unmarked)!r}.")
    return [
        mark
        for label, mark in marks.items()
        if mark.banned or label in marked or ids & {*mark.prototypes}
    ]
