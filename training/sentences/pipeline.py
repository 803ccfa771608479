"""From a run and its captions to the same run with a generator."""

import copy
from dataclasses import replace

from runtime.phrasing import frame, readable_names
from schemas.narrator import END, NarratorRecord, NarratorSettings
from schemas.run import Entry
from training.device import pick_device
from training.features import FeatureStore
from training.photos import Photos
from training.runs import Run
from training.sentences.captions import Captions
from training.sentences.corpus import Corpus
from training.sentences.generator import Generator
from training.sentences.stages import Stages
from training.sentences.views import Views


def settings_for(corpus: Corpus, seed: int = 0) -> NarratorSettings:
    """Sizes and steps that grow with the captions, up to a few minutes of one core."""
    varied = len(corpus.words) > 200
    batch_size = 128 if len(corpus.tokens) > 10_000 else 32
    epoch = len(corpus.tokens) // batch_size
    steps = min(max(5 * epoch, 500), 4000)
    return NarratorSettings(
        width=256 if varied else 64,
        batch_size=batch_size,
        rate=4e-3 if varied else 1e-2,
        consensus=1,
        detector_steps=min(max(len(corpus.entries) // 8, 200), 2000),
        relevance_steps=steps,
        classifier_steps=steps // 2,
        discriminative_steps=steps // 5,
        discriminative_weight=0.2,
        seed=seed,
    )


def narrate(run: Run, photos: Photos, captions: Captions, seed: int = 0) -> Run:
    """The classifier stays as it is. An earlier generator is replaced."""
    corpus = Corpus(captions, run.record.labels)
    settings = settings_for(corpus, seed)
    stages = Stages(corpus, views_of(run, photos, corpus.entries), len(run.record.labels))
    generator = stages.relevant_generator(settings)
    stages.make_discriminative(generator, stages.classifier(settings))
    return with_generator(run, generator, corpus)


def with_generator(run: Run, generator: Generator, corpus: Corpus) -> Run:
    narrator = NarratorRecord(
        words=corpus.words,
        settings=generator.settings,
        photos=len(corpus.entries),
        captions=len(corpus.tokens),
    )
    record = run.record.model_copy(update={"narrator": narrator})
    return replace(run, record=record, narrator=generator)


def views_of(run: Run, photos: Photos, entries: list[Entry]) -> Views:
    device = pick_device()
    network = run.network if device.type == "cpu" else copy.deepcopy(run.network).to(device)
    return Views(run.record, network, FeatureStore(network.backbone, photos), entries)


def sentences_for(run: Run, views: Views) -> list[str]:
    """In torch, for the predicted classes."""
    assert run.narrator is not None
    assert run.record.narrator is not None
    words, names = run.record.narrator.words, readable_names(run.record.labels)
    context = run.narrator.context(views.described(run.narrator), views.predicted)
    rows = (row for some in context.split(256) for row in run.narrator.write(some).tolist())
    return [
        frame(names[label], [words[token] for token in row if token != END])
        for label, row in zip(views.predicted.tolist(), rows, strict=True)
    ]
