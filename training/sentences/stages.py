"""The stages of training."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from protolens.runtime.grounding import Grounder
from protolens.schemas.narrator import END, NarratorSettings
from protolens.training.sentences import losses
from protolens.training.sentences.claims import Claims
from protolens.training.sentences.classifier import SentenceClassifier
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.detectors import FOLDS, WordDetectors
from protolens.training.sentences.fitting import fit, seed
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.locating import Scenes, held_by_windows
from protolens.training.sentences.support import Support
from protolens.training.sentences.targets import Checks, Targets, choose_targets
from protolens.training.sentences.views import Views
from protolens.training.sentences.vocabulary import encode, previous_tokens, spelt, trimmed

_DETECTOR_BATCH, _DETECTOR_RATE = 32, 0.015
_SAMPLES = 4
# The reward stage goes on from the relevance stage, at this share of its rate.
_SECOND_RATE = 0.15
# A detector that hardly varies has found nothing, and must not be magnified.
_LEAST_DETECTOR_SPREAD = 0.1


class Stages:
    def __init__(
        self, corpus: Corpus, views: Views, classes: int, scenes: Scenes | None = None
    ) -> None:
        """With `scenes`, which only a model with regions has, phrases are grounded."""
        self.corpus, self.views, self._classes, self._scenes = corpus, views, classes, scenes
        self.claims = Claims(corpus) if scenes else None
        self.grounder = Grounder(self.claims.lexicon) if self.claims else None
        self._detectors: Support | WordDetectors | None = None
        self._targets: dict[int, Targets] = {}

    def relevant_generator(self, settings: NarratorSettings) -> Generator:
        """Trained with the relevance loss alone."""
        corpus, channels = self.corpus, self.views.pooled.shape[1]
        if self.claims:
            sizes = {"claims": len(self.claims.lexicon.claims), "parts": len(self.claims.parts)}
            settings = settings.model_copy(update=sizes)
        averages = self._class_averages(settings) if settings.averaged_classes else None
        seed(settings, "generator")
        generator = Generator(settings, channels, self._classes, len(corpus.words))
        generator.follows.copy_(corpus.follows)
        if averages is not None:
            generator.classes.weight.data.copy_(averages)
        generator.detectors = self._detectors = self._detectors or self._taught(generator)
        seed(settings, "relevance")
        described = self.views.described(generator, trained_on=True)
        generator.centre.copy_(described.mean(0))
        generator.spread.copy_(described.std(0, correction=0).clamp(min=1e-3))
        generator.spread[2 * channels :].clamp_(min=_LEAST_DETECTOR_SPREAD)
        loss = self._relevance(generator, described, settings.batch_size)
        fit("Relevance", generator, loss, settings.relevance_steps, settings.rate)
        return generator

    def classifier(self, settings: NarratorSettings) -> SentenceClassifier:
        """Trained on the true sentences, then frozen and left in eval mode."""
        seed(settings, "classifier")
        corpus = self.corpus
        classifier = SentenceClassifier(len(corpus.words), self._classes, settings.width // 2)
        captions = torch.arange(len(corpus.tokens))

        def loss() -> Tensor:
            parts = corpus.batch(settings.batch_size, captions)
            logits = torch.cat([classifier(trimmed(corpus.tokens[some])) for some in parts])
            return functional.cross_entropy(logits, corpus.classes[corpus.owners[torch.cat(parts)]])

        fit("Sentence classifier", classifier, loss, settings.classifier_steps, 2 * settings.rate)
        return classifier

    def reinforce(self, generator: Generator, classifier: SentenceClassifier) -> None:
        """L_R + lambda L_D, and a reward for agreeing with the photo's own captions."""
        settings, corpus = generator.settings, self.corpus
        seed(settings, "rewards")
        described = self.views.described(generator, trained_on=True)
        relevance = self._relevance(generator, described, settings.batch_size // 2)
        count = max(settings.batch_size // _SAMPLES, 1)
        # Sampling stops at a length that few captions exceed.
        most = int(corpus.lengths.float().quantile(0.8)) + 2

        def loss() -> Tensor:
            photos = torch.randint(len(described), (count,)).repeat_interleave(_SAMPLES)
            classes = corpus.classes[photos]
            # Without dropout, so that a sentence is scored by the network that drew it.
            context = generator.eval().context(described[photos], classes)
            sampled = generator.write(context, None, most)
            likelihoods = generator.log_likelihoods(sampled, context, as_sampled=True)
            generator.train()
            # Only what would be served earns anything.
            served = spelt(sampled, corpus.words)
            if self.grounder:
                served = [
                    e.words for e in self.views.grounded(generator, self.grounder, served, photos)
                ]
            logits = classifier(encode(served, corpus.words))
            chances = logits.softmax(1).gather(1, classes[:, None])[:, 0]
            rewards = settings.discriminative_weight * chances
            if settings.agreement_weight:
                rewards += settings.agreement_weight * corpus.agreements(served, photos)
            return relevance() + losses.reinforce(
                likelihoods.view(count, -1), rewards.view(count, -1)
            )

        rate = _SECOND_RATE * settings.rate
        fit("Rewards", generator, loss, settings.reward_steps, rate)

    def _relevance(
        self, generator: Generator, described: Tensor, size: int
    ) -> Callable[[], Tensor]:
        corpus = self.corpus
        if (neighbours := generator.settings.neighbours) not in self._targets:
            checks = None
            if self.claims:
                evidence = described[:, -generator.settings.claims :]
                checks = Checks(self.claims.of_caption, evidence > 0.5**generator.settings.doubt)
            self._targets[neighbours] = choose_targets(
                corpus, self.views.pooled, neighbours, checks
            )
        captions, photos = self._targets[neighbours]
        mean_tokens = float(corpus.lengths[captions].float().mean()) + 1

        def likelihoods(some: Tensor) -> Tensor:
            context = generator.context(described[photos[some]], corpus.classes[photos[some]])
            return generator.log_likelihoods(trimmed(corpus.tokens[captions[some]]), context)

        def loss() -> Tensor:
            parts = corpus.batch(size, captions)
            return losses.relevance(torch.cat(list(map(likelihoods, parts))), mean_tokens)

        return loss

    def _class_averages(self, settings: NarratorSettings) -> Tensor:
        """The paper's e_c [K, H]: a classless generator's mean state over a class's captions."""
        changes = {"sees_class": False, "sees_image": True, "averaged_classes": False}
        generator, corpus = (
            self.relevant_generator(settings.model_copy(update=changes)),
            self.corpus,
        )
        described, means = self.views.described(generator, trained_on=True), []
        for some in corpus.imitated.split(512):
            photos, tokens = corpus.owners[some], trimmed(corpus.tokens[some])
            context = generator.context(described[photos], corpus.classes[photos])
            states = generator.states(previous_tokens(tokens), context)[:, 1:]
            words = (tokens[:, :-1] != END)[..., None]
            means.append((states * words).sum(1) / words.sum(1))
        classes = corpus.classes[corpus.owners[corpus.imitated]]
        sums = torch.zeros(self._classes, settings.width).index_add(0, classes, torch.cat(means))
        return sums / classes.bincount(minlength=self._classes).clamp(min=1)[:, None]

    def _taught(self, generator: Generator) -> Support | WordDetectors:
        """Its detectors, which every later generator shares."""
        detectors, views, steps = generator.detectors, self.views, generator.settings.detector_steps
        if isinstance(detectors, Support):
            assert self.claims
            assert self._scenes
            located = self._scenes.photos, held_by_windows(self._scenes, self.claims, steps)
            detectors.learn(views.regions, self.claims, located, self.corpus.words, steps)
            return detectors
        shares = self.corpus.word_shares(detectors.words)
        detectors.start(views.regions(torch.randperm(len(views))[:256]), shares.mean(0))

        def loss() -> Tensor:
            photos = torch.randint(len(views), (_DETECTOR_BATCH,))
            logits = detectors(views.regions(photos))
            taught = (photos[:, None] % FOLDS != torch.arange(FOLDS)).float()[..., None]
            targets = shares[photos, None].expand_as(logits)
            return functional.binary_cross_entropy_with_logits(logits, targets, taught)

        fit("Word detectors", detectors, loss, steps, _DETECTOR_RATE)
        return detectors
