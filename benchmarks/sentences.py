"""The paper's five variants, a nearest neighbour, and the served generator, on a test split.

    python -m benchmarks.sentences RUN --captions FILE --out FOLDER

It writes FOLDER/run, which is what `protolens narrate` makes, and its export FOLDER/bundle.
It needs Java, and `pip install --no-deps pycocoevalcap`.
"""

import argparse
import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.sentences_scores import HEADER, Scorer
from protolens.cli import arguments
from protolens.cli.output import note, print_table
from protolens.data.photos import Photos
from protolens.data.table import read_table
from protolens.export.bundling import export_run
from protolens.runtime.images import Photo
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.schemas.narrator import NarratorSettings
from protolens.schemas.reply import Options
from protolens.schemas.run import Entry
from protolens.training.models.addons import unit
from protolens.training.runs import Run
from protolens.training.sentences.captions import Captions, read_captions
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.pipeline import (
    sentences_for,
    settings_for,
    views_of,
    with_generator,
)
from protolens.training.sentences.stages import Stages
from protolens.training.sentences.views import Views

_REFERENCES = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    arguments.add_run(parser)
    parser.add_argument("--captions", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    run = Run.open(args.run)
    photos, labels = run.photos(args.data), run.record.labels
    test = [entry for entry in run.record.manifest if entry.split == "test"]

    captions = read_captions(args.captions, run.record)
    corpus = Corpus(captions, labels)
    stages = Stages(corpus, views_of(run, photos, corpus.entries), len(labels))
    variants = {}
    for name, generator in train_variants(stages):
        variants[name] = with_generator(run, generator, corpus)
        if name == "narrate":
            note(f"The steps of `narrate` took {time.process_time():.0f} s of CPU time.")
            variants[name].save(args.out / "run")

    references = defaultdict(list)
    for row in read_table(args.captions, {"image": ["image"], "caption": ["caption"]}):
        references[row.cells["image"]].append(row.cells["caption"])
    scorer = Scorer(
        [references[entry.path][:_REFERENCES] for entry in test],
        np.array([labels.index(entry.label) for entry in test]),
    )
    views, rows = views_of(run, photos, test), []

    def add(name: str, sentences: list[str], predicted: np.ndarray) -> None:
        rows.append((name, *scorer.row(sentences, predicted)))
        note("  ".join(rows[-1]))

    add("nearest neighbour", nearest_captions(captions, stages, views), views.predicted.numpy())
    for name in ("definition", "description", "label only", "discriminative only", "full"):
        add(name, reasons(sentences_for(variants[name], views)), views.predicted.numpy())
    bundle = export_run(variants["narrate"], photos, args.out / "bundle", "narrated")
    add("narrate, as served", *served(Model(bundle.folder), photos, test))
    print(f"{len(test)} test images, against the first {_REFERENCES} captions of each:")
    print_table(("", *HEADER), rows)


def train_variants(stages: Stages) -> Iterator[tuple[str, Generator]]:
    """As in the original, a variant with both losses goes on from the one with relevance alone."""
    settings = settings_for(stages.corpus)
    classifier, label_only = stages.classifier(settings), stages.relevant_generator(settings)

    def rewarded(generator: Generator, settings: NarratorSettings) -> Generator:
        generator = copy.deepcopy(generator)
        generator.settings = settings
        stages.reinforce(generator, classifier)
        return generator

    yield "narrate", rewarded(label_only, settings)
    papers = {"agreement_weight": 0, "grounding": 0, "reward_steps": settings.reward_steps // 2}
    label_only.settings = settings = settings.model_copy(update=papers)
    yield "label only", label_only
    yield "full", rewarded(label_only, settings)
    description = stages.relevant_generator(settings.model_copy(update={"sees_class": False}))
    yield "description", description
    yield "discriminative only", rewarded(description, description.settings)
    yield "definition", stages.relevant_generator(settings.model_copy(update={"sees_image": False}))


def nearest_captions(captions: Captions, stages: Stages, views: Views) -> list[str]:
    """The first caption of the training photo with the closest pooled feature."""
    own = list(captions.of_photo.values())
    nearest = (unit(views.pooled) @ unit(stages.views.pooled).T).argmax(1)
    return [" ".join(own[at][0]) for at in nearest.tolist()]


def served(model: Model, photos: Photos, entries: list[Entry]) -> tuple[list[str], np.ndarray]:
    def timed(photo: Photo, options: Options) -> tuple[str, str, float]:
        outputs = model.infer(photo, options)
        start = time.thread_time()
        model.explain(outputs, photo)
        middle = time.thread_time()
        reply = model.explain(outputs, photo, options)
        return reply.label, reply.sentence or "", time.thread_time() - 2 * middle + start

    options = Options(sentence=True)
    answers = in_order(
        lambda entry: timed(photos.decode(entry, model.size), options), entries, "Serving"
    )
    labels, sentences, seconds = zip(*answers, strict=True)
    median, slow = np.percentile(seconds, [50, 99]) * 1000
    print(f"Served by {model.info.engine} in {model.info.precision}.")
    print(f"A sentence adds {median:.1f} ms of CPU time; {slow:.1f} ms at the 99th percentile.")
    return reasons(list(sentences)), np.array([model.info.labels.index(each) for each in labels])


def reasons(sentences: list[str]) -> list[str]:
    return [sentence.partition(" because ")[2] for sentence in sentences]


if __name__ == "__main__":
    main()
