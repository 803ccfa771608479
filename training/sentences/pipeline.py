"""From a run and its captions to the same run with a generator."""

import copy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.runtime.grounding import Grounded, Grounder
from protolens.runtime.phrasing import frame, readable_names
from protolens.runtime.rewriting import Bans, banned, supported_sentence
from protolens.schemas.narrator import NarratorRecord, NarratorSettings
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Backbone
from protolens.training.features.store import WholePhotoStore
from protolens.training.loop.device import pick_device
from protolens.training.runs import Run
from protolens.training.sentences.captions import Captions
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.locating import scenes_of
from protolens.training.sentences.naming import suggest_names
from protolens.training.sentences.stages import Stages
from protolens.training.sentences.views import Views
from protolens.training.sentences.vocabulary import spelt

_SETTINGS = NarratorSettings(
    width=128,
    batch_size=64,
    rate=8e-3,
    feature_scale=0.15,
    doubt=1,
    neighbours=20,
    detector_steps=450,
    relevance_steps=1500,
    classifier_steps=550,
    reward_steps=300,
    discriminative_weight=2,
    agreement_weight=2,
    grounding=1,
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
    stages = stages_for(run, photos, captions)
    settings = settings_for(stages.corpus, seed)
    generator = stages.relevant_generator(settings)
    stages.reinforce(generator, stages.classifier(settings))
    narrated = with_generator(run, generator, stages)
    if stages.claims is None:
        return narrated
    hashes = (entry.hash for entry in stages.corpus.entries)
    return suggest_names(narrated, photos, dict(zip(hashes, stages.claims.counts, strict=True)))


def stages_for(run: Run, photos: Photos, captions: Captions) -> Stages:
    record = run.record
    corpus = Corpus(captions, record.labels)
    views, scenes = views_of(run, photos, corpus.entries), None
    if record.regions:
        # The cells that `train` left in the cache. Random weights must be the same each time.
        torch.manual_seed(record.recipe.seed)
        backbone = Backbone(record.recipe, record.recipe.image_size, download=True)
        store, windows = run.store(photos), range(record.regions.count)
        corners = torch.tensor([[store.corners(e, at) for at in windows] for e in corpus.entries])
        whole = WholePhotoStore(backbone.to(pick_device()), photos)
        scenes = scenes_of(whole, corpus.entries, corners / record.regions.canvas)
    return Stages(corpus, views, len(record.labels), scenes)


def with_generator(run: Run, generator: Generator, stages: Stages) -> Run:
    narrator = NarratorRecord(
        words=stages.corpus.words,
        lexicon=stages.claims.lexicon if stages.claims else None,
        settings=generator.settings,
        photos=len(stages.corpus.entries),
        captions=len(stages.corpus.tokens),
    )
    record = run.record.model_copy(update={"narrator": narrator})
    return replace(run, record=record, narrator=generator)


def views_of(run: Run, photos: Photos, entries: list[Entry]) -> Views:
    device = pick_device()
    network = run.network if device.type == "cpu" else copy.deepcopy(run.network).to(device)
    return Views(run.record, network, network.sight.store(photos), entries)


def written_for(run: Run, views: Views) -> list[Grounded]:
    """In torch, for the predicted classes. Without regions, the words have no phrases."""
    assert run.narrator is not None
    assert run.record.narrator is not None
    words, lexicon = run.record.narrator.words, run.record.narrator.lexicon
    generator, described = run.narrator, views.described(run.narrator)
    context, hints = generator.context(described, views.predicted), generator.hints(described)

    def write(photo: Tensor, bans: Bans) -> list[str]:
        own = torch.from_numpy(banned(hints[photo].numpy(), bans, words))
        return spelt(generator.write(context[photo], own), words)[0]

    photos = torch.arange(len(views)).split(1)
    if lexicon is None:
        return [Grounded(write(photo, []), []) for photo in photos]
    grounder, written = Grounder(lexicon), []
    for photo in photos:
        (support,), (shown,) = views.grounds(generator, photo)
        written.append(supported_sentence(partial(write, photo), grounder, support, shown))
    return written


def sentences_for(run: Run, views: Views) -> list[str]:
    names, written = readable_names(run.record.labels), written_for(run, views)
    return [frame(names[at], each.words) for at, each in zip(views.predicted, written, strict=True)]
