import copy
import math

import numpy as np
import pytest
import torch

from protolens.schemas.narrator import END, NarratorSettings
from protolens.schemas.run import Entry
from protolens.training.sentences import losses
from protolens.training.sentences.captions import Captions
from protolens.training.sentences.consensus import Cider
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.stages import Stages
from protolens.training.sentences.targets import choose_targets
from protolens.training.sentences.views import Views
from protolens.training.sentences.vocabulary import UNKNOWN, encode, word_pairs

SETTINGS = NarratorSettings(
    width=32,
    batch_size=32,
    rate=0.02,
    neighbours=0,
    feature_scale=0.03,
    doubt=3,
    grounding=0,
    detector_steps=100,
    relevance_steps=150,
    classifier_steps=40,
    reward_steps=60,
    agreement_weight=0,
    discriminative_weight=2,
)
COLOURS = ("red", "blue")


class MadeUpViews(Views):
    """Even photos are red, odd ones blue. One region, anywhere, shows a crest if there is one."""

    def __init__(self, crested, seed):
        generator, count = torch.Generator().manual_seed(seed), len(crested)
        self.predicted = torch.arange(count) % 2
        self.pooled, self.patches = torch.randn(2, count, 8, generator=generator)
        self.matched = torch.full((count, 9), 1 / 9)
        self._regions = torch.randn(count, 9, 8, generator=generator)
        self._regions[torch.arange(count), torch.arange(count) % 9, 0] += 10 * crested

    def regions(self, indices):
        return self._regions[indices]


def corpus_of(texts):
    of_photo = {
        Entry(path=str(at), hash="", label=COLOURS[at % 2], split="train"): [t.split() for t in own]
        for at, own in enumerate(texts)
    }
    return Corpus(Captions(of_photo, []), list(COLOURS))


def written(generator, stages, views):
    described = views.described(generator)
    tokens = generator.write(
        generator.context(described, views.predicted), generator.hints(described)
    )
    return [" ".join(stages.corpus.words[at] for at in row if at != END) for row in tokens.tolist()]


def crest_caption(photo, crested):
    return f"it is {COLOURS[photo % 2]}" + " with a crest" * bool(crested)


@pytest.fixture(scope="module")
def crests():
    crested = torch.arange(200) % 5 > 0
    corpus = corpus_of([[crest_caption(*each)] for each in enumerate(crested)])
    stages = Stages(corpus, MadeUpViews(crested, seed=0), 2)
    return stages, stages.relevant_generator(SETTINGS)


def test_a_usual_trait_is_left_out_where_no_region_shows_it(crests):
    stages, generator = crests
    crested = torch.arange(40) % 4 < 2
    found = written(generator, stages, MadeUpViews(crested, seed=1))
    assert found == [crest_caption(*each) for each in enumerate(crested)]


def test_word_by_word_steps_agree_with_teacher_forcing(crests):
    stages, generator = crests
    torch.manual_seed(0)
    context = torch.randn(2, 24)
    tokens = stages.corpus.tokens[:2]  # Without a crest, and with one.
    state, previous, total = torch.zeros(4, 2, 32), torch.full((2,), END), torch.zeros(2)
    for at, token in enumerate(tokens.T):
        logits, state = generator.advance(context, state, previous)
        total += logits.log_softmax(1)[[0, 1], token] * ((previous != END) | (at == 0))
        previous = token
    torch.testing.assert_close(generator.log_likelihoods(tokens, context), total)


def test_samples_are_drawn_with_the_probability_that_the_loss_assumes(crests):
    _, generator = crests
    torch.manual_seed(0)
    context = torch.zeros(4000, 24)
    rows, counts = generator.write(context, None).unique(dim=0, return_counts=True)
    likely = counts.topk(2).indices
    expected = generator.log_likelihoods(rows[likely], context[:2], as_sampled=True).exp()
    torch.testing.assert_close(counts[likely] / 4000, expected, atol=0.03, rtol=0)


@pytest.mark.parametrize(("switch", "unseen"), [("sees_image", 0), ("sees_class", 1)])
def test_a_variant_ignores_the_input_that_it_lacks(crests, switch, unseen):
    stages, _ = crests
    changes = {switch: False, "relevance_steps": 1, "detector_steps": 1}
    generator = stages.relevant_generator(SETTINGS.model_copy(update=changes))
    inputs = [stages.views.described(generator), stages.views.predicted]
    for changed in (0, 1):
        other = [each.flip(0) if at == changed else each for at, each in enumerate(inputs)]
        same = torch.equal(generator.context(*inputs), generator.context(*other))
        assert same == (changed == unseen)


def test_the_discriminative_loss_prefers_the_words_that_tell_the_class():
    texts = [["it is small"] * 3 + [f"it is {COLOURS[at % 2]}"] for at in range(100)]
    views = MadeUpViews(torch.zeros(100), seed=0)
    stages = Stages(corpus_of(texts), views, 2)
    settings = SETTINGS.model_copy(update={"sees_image": False})
    generator, classifier = stages.relevant_generator(settings), stages.classifier(settings)
    assert written(generator, stages, views)[:2] == ["it is small"] * 2
    before = [each.clone() for each in classifier.parameters()]
    stages.reinforce(generator, classifier)
    assert written(generator, stages, views)[:2] == ["it is red", "it is blue"]
    assert not classifier.training
    assert all(map(torch.equal, before, classifier.parameters(), strict=True))


def test_reinforce_pushes_each_sample_by_its_lead_over_the_others():
    likelihoods = torch.zeros(2, 3, requires_grad=True)
    losses.reinforce(likelihoods, torch.tensor([[1.0, 0, 0], [0.7, 0.7, 0.7]])).backward()
    torch.testing.assert_close(-6 * likelihoods.grad, torch.tensor([[1, -0.5, -0.5], [0, 0, 0]]))


def test_a_sentence_starts_as_a_clause_and_holds_no_unknown_word():
    words = ["<end>", "<unknown>", "it", "is", "red", "a"]
    tokens = encode([["it", "is", "red"], ["a", "rare", "red"]] * 3, words)
    follows = word_pairs(tokens, torch.arange(6), words)
    assert follows[END].nonzero().flatten().tolist() == [2]
    assert follows[:, END].nonzero().flatten().tolist() == [4]
    assert not follows[:, UNKNOWN].any()


def test_three_words_are_not_said_twice(crests):
    generator = crests[0].relevant_generator(SETTINGS.model_copy(update={"relevance_steps": 0}))
    generator.follows.fill_(True)
    logits = torch.zeros(2, len(generator.follows))
    logits[:, 4], logits[:, 5] = 2, 1
    history = torch.tensor([[END, 2, 3, 4, 2, 3], [END, 6, 3, 4, 2, 3]])
    assert generator.choose(logits, 0 * logits, history).tolist() == [5, 4]


def test_a_word_that_the_detectors_see_is_favoured_until_it_is_said(crests):
    stages, generator = crests[0], copy.deepcopy(crests[1])
    generator.settings = SETTINGS.model_copy(update={"grounding": 2})
    generator.follows.fill_(True)
    crest = stages.corpus.words.index("crest")
    hints = generator.hints(MadeUpViews(torch.tensor([1, 1, 0]), seed=1).described(generator))
    hints *= torch.arange(hints.shape[1]) == crest
    history = torch.tensor([[END, END, 2], [END, crest, 2], [END, END, 2]])
    chosen = generator.choose(torch.zeros_like(hints), hints, history)
    assert (chosen == crest).tolist() == [True, False, False]


def test_cider_clips_repeats_and_penalises_length():
    cider = Cider([[["a", "b", "c", "d"]], [["e", "f"]]])
    sentences = [["a", "b", "c", "d"], ["a", "a"], ["e", "f"]]
    scores = cider.scores(sentences, np.zeros(3, int))
    np.testing.assert_allclose(scores, [10, 10 / 4 * 0.25 * math.exp(-4 / 72), 0])


def test_a_photo_is_taught_what_similar_photos_bear_out():
    texts = [[f"it has a {COLOURS[at % 2]} wing", f"it is number {at}"] for at in range(40)]
    texts[0] = ["it is so cute", "it looks red"]
    corpus = corpus_of(texts)
    captions, photos = choose_targets(corpus, torch.eye(2).repeat(20, 1), neighbours=5)
    assert photos.unique().tolist() == list(range(40))
    assert torch.equal(corpus.tokens[captions], corpus.tokens[4 + photos % 2 * 2])


def test_without_neighbours_a_photo_is_taught_its_first_five_captions():
    corpus = corpus_of([["it is red"] * 7, ["it is red"], ["it is red"]])
    captions, photos = choose_targets(corpus, torch.eye(3), neighbours=0)
    assert (captions.tolist(), photos.tolist()) == ([0, 1, 2, 3, 4, 7, 8], [0] * 5 + [1, 2])


def test_the_papers_class_embedding_is_a_mean_state_and_stays_fixed(crests):
    stages, changes = crests[0], {"relevance_steps": 40}
    classless = stages.relevant_generator(
        SETTINGS.model_copy(update=changes | {"sees_class": False})
    )
    found = stages.relevant_generator(
        SETTINGS.model_copy(update=changes | {"averaged_classes": True})
    )
    described, means = stages.views.described(classless, trained_on=True), []
    for photo in range(1, 200, 2):
        context = classless.context(described[photo, None], torch.tensor([1]))
        tokens = stages.corpus.tokens[photo, : stages.corpus.lengths[photo]]
        states = classless.states(torch.tensor([[END, *tokens]]), context)
        means.append(states[0, 1:].mean(0))
    torch.testing.assert_close(found.classes.weight[1], torch.stack(means).mean(0))
