"""The audit's tables for a CUB run, as Markdown. Other options go to `audit score`.

    python -m benchmarks.audit_table RUN CUB_FOLDER OUT [--workers N] [--device cuda]

The methods are scored in groups, on the same photos. Several workers share one GPU well, since most
of their time goes to preparing its work. A group that OUT already holds is not scored again.
"""

import argparse
import contextlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from protolens.cli.main import main as protolens
from protolens.schemas.audit import Scorecard

SAMPLE = "--photos 50 --rechecks 5 --effort 0.5 --precision bfloat16"
# Of about equal cost. The first also scores the prototypes.
GROUPS = (
    ("cam", "deconvnet", "guided-backprop"),
    ("anchors",),
    ("lime", "saliency"),
    ("shap", "smoothgrad"),
    ("lrp", "deeplift"),
    ("fido", "cxplain"),
    ("ssr", "meaningful-perturbation"),
    ("sdr", "fgvis"),
    ("occlusion",),
)


def score(command: list[str], out: Path, workers: int) -> Scorecard | None:
    # Only the workers load torch, because a process that has touched a GPU cannot be forked.
    import torch

    from protolens.audit.metrics import RECORD

    if not (out / RECORD).exists():
        if workers > 1:
            torch.set_num_threads(1)
        start = time.perf_counter()
        with contextlib.redirect_stdout(None):
            if protolens([*command, "--out", str(out)]):
                return None
        print(f"{out.name} took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    return Scorecard.model_validate_json((out / RECORD).read_bytes())


def merged(cards: list[Scorecard]) -> Scorecard:
    if any((each.photos, each.settings) != (cards[0].photos, cards[0].settings) for each in cards):
        sys.exit("OUT holds groups that were scored with other options. Choose another OUT.")
    methods = {each.method: each for card in cards[::-1] for each in card.methods}
    ranked = sorted(methods.values(), key=lambda each: -each.over_random.mean)
    refused = {name: cause for card in cards for name, cause in card.refused.items()}
    return cards[0].model_copy(update={"methods": ranked, "refused": refused})


def print_markdown(card: Scorecard) -> None:
    from protolens.audit.metrics.tables import tables
    from protolens.audit.metrics.verdict import verdict

    for header, rows in tables(card):
        for cells in (header, ["---"] * len(header), *rows):
            print(f"| {' | '.join(cells)} |")
        print()
    answer, caveats = verdict(card)
    print(answer, *caveats, *card.refused.values(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("run", "cub", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int, default=1)
    args, options = parser.parse_known_args()
    shared = ["audit", "score", str(args.run), str(args.cub), *SAMPLE.split()]
    shared += ["--keypoints", str(args.cub / "parts.csv.gz")]
    with ProcessPoolExecutor(args.workers) as pool:
        jobs = []
        for group in GROUPS:
            classes = "--classes=20" if group is GROUPS[0] else "--classes=1"
            command = [*shared, classes, *(f"--method={name}" for name in group), *options]
            jobs.append(pool.submit(score, command, args.out / group[0], args.workers))
    cards = [card for job in jobs if (card := job.result())]
    if len(cards) < len(GROUPS):
        sys.exit("A group failed. The same command scores only what is missing.")
    card = merged(cards)
    (args.out / "score.json").write_text(card.model_dump_json(indent=1), encoding="utf-8")
    print_markdown(card)


if __name__ == "__main__":
    main()
