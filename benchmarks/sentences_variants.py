"""The paper's variants and its class embedding, beside ours, on a run's validation photos.

    python -m benchmarks.sentences_variants RUN --captions FILE [--only NAME...] [--steps SHARE]

Each is trained as `protolens narrate` would train it, but for the change that its name says, and is
scored in torch.
"""

import argparse
from pathlib import Path

from benchmarks.sentences_scores import Scorer, reason
from protolens.cli import arguments
from protolens.cli.output import note, percent, print_table
from protolens.training.runs import Run
from protolens.training.sentences.captions import read_captions
from protolens.training.sentences.pipeline import (
    sentences_for,
    settings_for,
    stages_for,
    views_of,
    with_generator,
)

_RELEVANCE_ONLY = {"reward_steps": 0}
_PAPERS_REWARD = {"agreement_weight": 0}
_VARIANTS = {
    "definition": {"sees_image": False, "grounding": 0, **_RELEVANCE_ONLY},
    "description": {"sees_class": False, **_RELEVANCE_ONLY},
    "label": _RELEVANCE_ONLY,
    "averaged": {"averaged_classes": True, **_RELEVANCE_ONLY},
    "discriminative": {"sees_class": False, **_PAPERS_REWARD},
    "explanation": _PAPERS_REWARD,
    "narrate": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    arguments.add_run(parser)
    parser.add_argument("--captions", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=_VARIANTS, default=list(_VARIANTS))
    parser.add_argument("--steps", type=float, default=1, help="share of the generator's steps")
    args = parser.parse_args()
    run = Run.open(args.run)
    photos, held_out = run.photos(args.data), run.record.photos("val")
    stages = stages_for(run, photos, read_captions(args.captions, run.record))
    views = views_of(run, photos, held_out)
    scorer = Scorer(args.captions, held_out, stages.corpus.entries)
    usual, classifier, rows = settings_for(stages.corpus), None, []
    steps = {n: round(getattr(usual, n) * args.steps) for n in ("relevance_steps", "reward_steps")}
    for name in args.only:
        settings = usual.model_copy(update=steps | _VARIANTS[name])
        generator = stages.relevant_generator(settings)
        if settings.reward_steps:
            stages.reinforce(generator, classifier := classifier or stages.classifier(settings))
        reasons = list(map(reason, sentences_for(with_generator(run, generator, stages), views)))
        ciders, own = scorer.ciders(reasons), scorer.own_photo(reasons)
        cider = f"{ciders.mean():.1f} ± {ciders.std() / len(ciders) ** 0.5:.1f}"
        rows.append((name, cider, str(len(set(reasons))), percent(own)))
        note("  ".join(rows[-1]))
    print(f"{len(held_out)} validation photos:")
    print_table(("", "CIDEr ± standard error", "distinct", "fits its own photo better"), rows)


if __name__ == "__main__":
    main()
