"""The audit's metrics on CUB, as Markdown tables.

python -m benchmarks.audit_table RUN CUB_FOLDER OUT [more options of `audit score`]
"""

import sys
from pathlib import Path

from protolens.audit.metrics import RECORD
from protolens.audit.metrics.intervals import written
from protolens.audit.metrics.page import PROTOTYPE_ROWS
from protolens.cli.main import main as protolens
from protolens.schemas.audit import Scorecard

SAMPLE = "--photos 8 --rechecks 3 --classes 4 --effort 0.15 --precision bfloat16"
COLUMNS = ("over_random", "deletion", "insertion", "pointing", "stability", "randomised")


def print_tables(card: Scorecard) -> None:
    def row(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |")

    row("method", *(name.replace("_", " ") for name in COLUMNS), "CPU seconds")
    row(*["---"] * (len(COLUMNS) + 2))
    for each in card.methods:
        figures = (written(getattr(each, name)) for name in COLUMNS)
        row(f"`{each.method}`", *figures, f"{each.cpu_seconds.mean:.2f}")
    print()
    for name in PROTOTYPE_ROWS:
        row(name.replace("_", " "), written(getattr(card.prototypes, name)))


def main(run: str, cub: str, out: str, *options: str) -> None:
    """A result that OUT already holds is only printed."""
    record = Path(out, RECORD)
    command = ["audit", "score", run, cub, "--keypoints", f"{cub}/parts.csv.gz", "--out", out]
    if not record.exists() and (status := protolens([*command, *SAMPLE.split(), *options])):
        sys.exit(status)
    print_tables(Scorecard.model_validate_json(record.read_bytes()))


if __name__ == "__main__":
    main(*sys.argv[1:])
