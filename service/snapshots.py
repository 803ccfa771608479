"""The supervisor's private copies of the bundles, which are all that a worker ever opens.

Each numbered snapshot is first *proposed*. Every worker loads it beside what it serves, and votes.
Only if all are ready is it *accepted*, and they switch. Empty files carry these messages, so a
worker that starts later finds the same state as its siblings.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from protolens.runtime.bundle import Bundle
from protolens.runtime.storage import whole_file, writing_to
from protolens.service.model_store import copy_bundle, locate

# The variable that tells the workers where the snapshots are.
SNAPSHOTS = "_PROTOLENS_SNAPSHOTS"
POLL_SECONDS = 0.2
_SOURCES, _REFUSAL = "sources.json", "refusal.txt"

type State = Literal["proposed", "accepted"]


@dataclass(frozen=True)
class Snapshot:
    folder: Path

    @classmethod
    def take(cls, folder: Path, sources: list[Path]) -> Self:
        """Copies and not links, as `cp` writes into the files that it replaces."""
        folder.mkdir()
        for index, source in enumerate(sources):
            bundle = Bundle.open(locate(source).resolve())
            with writing_to(folder):
                (folder / str(index)).mkdir()
                copy_bundle(bundle, folder / str(index))
        (folder / _SOURCES).write_text(json.dumps(list(map(str, sources))))
        return cls(folder)

    @classmethod
    def latest(cls, state: State) -> Self | None:
        root = Path(os.environ[SNAPSHOTS])
        numbers = [int(mark.parent.name) for mark in root.glob(f"*/{state}")]
        return cls(root / str(max(numbers))) if numbers else None

    def bundles(self) -> dict[Path, str]:
        """Each copy, in order, with the name by which the user knows it."""
        sources = json.loads((self.folder / _SOURCES).read_text())
        return {self.folder / str(index): source for index, source in enumerate(sources)}

    def mark(self, word: str) -> None:
        (self.folder / word).touch()

    def has(self, word: str) -> bool:
        return (self.folder / word).exists()

    def accept(self) -> None:
        (self.folder / "proposed").rename(self.folder / "accepted")

    def refuse(self, reason: str) -> None:
        with whole_file(self.folder / _REFUSAL) as draft:
            draft.write_text(reason, encoding="utf-8")

    def refusal(self) -> str | None:
        return (self.folder / _REFUSAL).read_text("utf-8") if self.has(_REFUSAL) else None
