"""From a run and its captions to the same run with a generator."""

import copy
from dataclasses import replace

from protolens.data.photos import Photos
from protolens.runtime.phrasing import frame, readable_names
from protolens.schemas.narrator import END, NarratorRecord, NarratorSettings
from protolens.schemas.run import Entry
from protolens.training.loop.device import pick_device
from protolens.training.runs import Run
from protolens.training.sentences.captions import Captions
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.stages import Stages
from protolens.training.sentences.views import Views

_SETTINGS = NarratorSettings(
    width=192,
    batch_size=64,
    rate=6e-3,
    feature_scale=0.15,
    doubt=1,
    neighbours=20,
    detector_steps=450,
    relevance_steps=1700,
    classifier_steps=900,
    reward_steps=340,
    discriminative_weight=2,
    agreement_weight=2,
    grounding=2.7,
)
# Such captions are lists of parts, so a detector that is unsure has probably seen none.
_FEW_WORDS = 100
_FEW_WORDS_SETTINGS = NarratorSettings(
    width=64,
    batch_size=64,
    rate=0.02,
    feature_scale=0.03,
    doubt=3,
    neighbours=0,
    detector_steps=200,
    relevance_steps=400,
    classifier_steps=40,
    reward_steps=25,
    discriminative_weight=0.2,
    agreement_weight=0,
    grounding=0,
)


def settings_for(corpus: Corpus, seed: int = 0) -> NarratorSettings:
    """A small network for captions of few words, and steps that grow with the photos."""
    photos = len(corpus.entries)
    if len(corpus.words) <= _FEW_WORDS:
        settings, factor = _FEW_WORDS_SETTINGS, min(max(photos / 1000, 1), 4)
    else:
        settings, factor = _SETTINGS, min(max(photos / 6000, 0.3), 4)
    steps = {name: round(value * factor) for name, value in settings if name.endswith("_steps")}
    neighbours = min(settings.neighbours, photos // len(corpus.classes.unique()) * 3 // 4)
    return settings.model_copy(update={**steps, "neighbours": neighbours, "seed": seed})


def narrate(run: Run, photos: Photos, captions: Captions, seed: int = 0) -> Run:
    """The classifier stays as it is. An earlier generator is replaced."""
    corpus = Corpus(captions, run.record.labels)
    settings = settings_for(corpus, seed)
    stages = Stages(corpus, views_of(run, photos, corpus.entries), len(run.record.labels))
    generator = stages.relevant_generator(settings)
    stages.reinforce(generator, stages.classifier(settings))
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
    return Views(run.record, network, network.sight.store(photos), entries)


def sentences_for(run: Run, views: Views) -> list[str]:
    """In torch, for the predicted classes."""
    assert run.narrator is not None
    assert run.record.narrator is not None
    words, names = run.record.narrator.words, readable_names(run.record.labels)
    generator, described = run.narrator, views.described(run.narrator)
    context, hints = generator.context(described, views.predicted), generator.hints(described)
    parts = map(generator.write, context.split(256), hints.split(256), strict=True)
    rows = (row for part in parts for row in part.tolist())
    return [
        frame(names[label], [words[token] for token in row if token != END])
        for label, row in zip(views.predicted.tolist(), rows, strict=True)
    ]
