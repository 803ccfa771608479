"""From what a user names to what the network computes, and back."""

import difflib
import unicodedata

from protolens.audit.subject import Subject, Target
from protolens.schemas.audit import TargetRef
from protolens.schemas.errors import UserError


def class_target(subject: Subject, label: str) -> Target:
    labels, label = subject.record.labels, unicodedata.normalize("NFC", label)
    if label not in labels:
        close = difflib.get_close_matches(label, labels, 3, cutoff=0)
        raise UserError(
            f"The run has no class {label!r}. The closest are {', '.join(map(repr, close))}."
        )
    return Target("class", labels.index(label))


def named_target(
    subject: Subject, label: str | None, prototype: int | None, unit: int | None = None
) -> Target | None:
    if label is not None:
        return class_target(subject, label)
    if prototype is not None:
        ids = [each.id for each in subject.record.prototypes]
        if prototype not in ids:
            raise UserError(
                f"The run has no prototype {prototype}. "
                f"It has {len(ids)}, with ids from {min(ids)} to {max(ids)}."
            )
        return Target("prototype", ids.index(prototype))
    if unit is not None and not 0 <= unit < (channels := subject.network.backbone.channels):
        raise UserError(f"The backbone's units are 0 to {channels - 1}, so it has no unit {unit}.")
    return None if unit is None else Target("unit", unit)


def describe(subject: Subject, target: Target) -> TargetRef:
    index, record = int(target.index), subject.record
    if target.kind == "class":
        return TargetRef(kind="class", name=record.labels[index])
    number = record.prototypes[index].id if target.kind == "prototype" else index
    return TargetRef(kind=target.kind, name=str(number))
