"""Swap some of a run's labels, and count how many the report's list finds.

    python -m benchmarks.mislabelled RUN [--data DATA] [--share 0.05] [--seeds 3]

Each swapped photo gets another class at random. The list is half as long again as their number.
The features are the run's own, so its chooser of regions was taught with the true labels.
"""

import argparse
import random
from pathlib import Path

from protolens.audit.report.mislabelled import likely_mislabelled
from protolens.cli.output import percent, print_table
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.loop.device import pick_device
from protolens.training.runs import Run


def swaps_found(
    entries: list[Entry], store: FeatureStore, share: float, seed: int
) -> tuple[int, int, int]:
    """The numbers of photos swapped, listed, and both."""
    draw, labels = random.Random(seed), sorted({each.label for each in entries})
    swapped = {
        each.path: draw.choice([label for label in labels if label != each.label])
        for each in draw.sample(entries, max(round(share * len(entries)), 1))
    }
    noisy = [at.model_copy(update={"label": swapped.get(at.path, at.label)}) for at in entries]
    listed = likely_mislabelled(noisy, store)[: len(swapped) * 3 // 2]
    return len(swapped), len(listed), sum(each.entry.path in swapped for each in listed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    run = Run.open(args.run)
    run.network.to(pick_device())
    store = run.store(run.photos(args.data))
    store.fill(entries := run.record.photos("train") + run.record.photos("val"))
    counts = (swaps_found(entries, store, args.share, seed) for seed in range(args.seeds))
    print_table(
        ("seed", "swapped", "listed", "found", "share found"),
        [(seed, *each, percent(each[2] / each[0])) for seed, each in enumerate(counts)],
    )


if __name__ == "__main__":
    main()
