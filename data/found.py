"""What reading DATA finds: the photos that have a label, and the files that are left out."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from protolens.schemas.sidecar import Split


@dataclass(frozen=True)
class Listed:
    path: str  # from the root, with forward slashes
    label: str
    split: Split
    group: str | None = None


@dataclass(frozen=True)
class LeftOut:
    file: str
    cause: str
    detail: str = ""  # what is particular to this file, and reads on from the cause

    @property
    def reason(self) -> str:
        return f"{self.cause} {self.detail}".strip()


@dataclass(frozen=True)
class Listing:
    root: Path
    layout: str
    photos: list[Listed] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *summarise(self.left_out)]


def summarise(left_out: Iterable[LeftOut]) -> list[str]:
    """A line for each cause."""
    by_cause = defaultdict(list)
    for each in left_out:
        by_cause[each.cause].append(each)
    return [
        f"Left out {len(files):,}: {files[0].file} ({files[0].reason.removesuffix('.')})"
        + (f", and likewise {some_of([each.file for each in files[1:]], 3)}." if files[1:] else ".")
        for files in by_cause.values()
    ]


def some_of(names: list[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
