"""A manifest as `inspect` reports it, and as `train` does before it starts."""

from collections import Counter, defaultdict

from protolens.data.manifest import Manifest
from protolens.schemas.inspection import Inspection, LeftOutFile, SplitCounts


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


def _encodable(text: str) -> str:
    """A file that is left out may have a name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
