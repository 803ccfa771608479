"""People's names for prototypes."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace

from protolens.schemas.errors import UserError
from protolens.schemas.run import RunRecord
from protolens.training.runs import Run

LONGEST_NAME = 80


def check_ids(record: RunRecord, ids: Iterable[int]) -> None:
    known, banned = ({each.id for each in group} for group in (record.prototypes, record.banned))
    for id_ in sorted(set(ids) - known):
        cause = "was banned in an earlier revision" if id_ in banned else "is not in this run"
        raise UserError(f"Prototype {id_} {cause}. `protolens report` shows every id.")


def rename(run: Run, names: Mapping[int, str]) -> Run:
    """An empty name removes the one that a prototype had. No weight changes."""
    check_ids(run.record, names)
    tidy = {id_: " ".join(name.split()) for id_, name in names.items()}
    for id_, name in tidy.items():
        if len(name) > LONGEST_NAME or any(map(_is_unprintable, name)):
            raise UserError(
                f"The name for prototype {id_} must be text of at most {LONGEST_NAME} characters, "
                "without control codes."
            )
    prototypes = [
        each.model_copy(update={"name": tidy[each.id] or None}) if each.id in tidy else each
        for each in run.record.prototypes
    ]
    return replace(run, record=run.record.model_copy(update={"prototypes": prototypes}))


def _is_unprintable(character: str) -> bool:
    """Control codes, and the halves that stand for an argument's undecodable bytes."""
    return unicodedata.category(character) in ("Cc", "Cs")
