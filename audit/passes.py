"""Counting the model's passes, and showing their progress."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from tqdm import tqdm

from protolens.schemas.audit import Budget

# Forward through the whole network, forward and backward, or both through the head alone.
PassKind = Literal["forward", "gradient", "head"]


class Metered:
    def __init__(self) -> None:
        self.calls: Counter[tuple[PassKind, int]] = Counter()  # by kind and batch size
        self._bar: tqdm[None] | None = None

    def count(self, kind: PassKind, batch: int) -> None:
        self.calls[kind, batch] += 1
        if self._bar is not None and kind != "head":
            self._bar.update(batch)

    def passes(self) -> Budget:
        totals: Counter[str] = Counter()
        for (kind, batch), times in self.calls.items():
            totals[kind] += batch * times
        return Budget(**totals)

    @contextmanager
    def showing_progress(self, title: str, total: int) -> Iterator[None]:
        """A bar of passes on standard error, once the work has lasted a second."""
        outer, interval = self._bar, 0.2 if sys.stderr.isatty() else 15
        options = {"delay": 1, "mininterval": interval, "maxinterval": 60, "leave": False}
        with tqdm(desc=title, total=total, unit="pass", **options) as self._bar:
            try:
                yield
            finally:
                self._bar = outer
