"""A manifest as `inspect` reports it, and as `train` does before it starts."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from protolens.data.found import some_of
from protolens.data.manifest import Manifest
from protolens.schemas.inspection import Inspection, LeftOutFile, SplitCounts

_CLASSES_SHOWN = 30


def summary_of(manifest: Manifest) -> Inspection:
    used = [entry for entry in manifest.entries if not entry.copy_of]
    counts = Counter((entry.label, entry.split) for entry in used)
    groups = defaultdict(list)
    for entry in used:
        if entry.group is not None:
            groups[entry.group].append(entry.path)
    return Inspection(
        layout=_encodable(manifest.layout),
        classes={
            label: SplitCounts(
                train=counts[label, "train"], val=counts[label, "val"], test=counts[label, "test"]
            )
            for label in manifest.labels
        },
        held_out=not manifest.has_own_val,
        groups=list(groups.values()),
        levels=manifest.levels,
        left_out=[
            LeftOutFile(file=_encodable(each.file), reason=_encodable(each.reason))
            for each in manifest.left_out
        ],
        notes=list(map(_encodable, manifest.notes)),
    )


def describe_inspection(found: Inspection, in_full: bool = False) -> list[str]:
    """Lines for a person. Unless `in_full`, many classes and the files left out are cut short."""
    lines = [f"Read {found.layout}.", *_table(found.classes, None if in_full else _CLASSES_SHOWN)]
    if found.held_out:
        lines.append("There is no validation split, so one is held out from the training photos.")
    if found.groups:
        related = sum(map(len, found.groups))
        lines.append(
            f"Groups of related photos: {len(found.groups):,}, with {related:,} photos, "
            f"such as {some_of(found.groups[0], 3)}."
        )
    if found.levels:
        lines.append("In deep images, {:g} is black and {:g} is white.".format(*found.levels))
    lines += found.notes
    if in_full and found.left_out:
        lines += ["", "Every file that is left out:"]
        lines += [f"  {each.file}: {each.reason}" for each in found.left_out]
    return lines


def _table(classes: dict[str, SplitCounts], most: int | None) -> list[str]:
    counts = {label: [each.train, each.val, each.test] for label, each in classes.items()}
    rows: list[tuple[str, Iterable[object]]] = [("class", SplitCounts.model_fields)]
    rows += list(counts.items())[:most]
    if most and len(counts) > most:
        rows.append((f"and {len(counts) - most} more", ()))
    rows.append((f"all {len(counts)} classes", map(sum, zip(*counts.values(), strict=True))))
    width = max(len(name) for name, _ in rows)
    return [name.ljust(width) + "".join(f"{each:>8}" for each in cells) for name, cells in rows]


def _encodable(text: str) -> str:
    """A file that is left out may have a name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
