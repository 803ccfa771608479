"""The stages of training. The networks are small, so they train on the CPU."""

import zlib
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.runtime.parallel import progress
from protolens.schemas.narrator import NarratorSettings
from protolens.training.loop.device import mixed_precision
from protolens.training.sentences import losses
from protolens.training.sentences.classifier import SentenceClassifier
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.detectors import FOLDS
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.targets import Targets, choose_targets
from protolens.training.sentences.views import Views
from protolens.training.sentences.vocabulary import trimmed, word_pairs

_DETECTOR_BATCH, _DETECTOR_RATE = 32, 0.015
_SAMPLES = 4
# The reward stage goes on from the relevance stage, at this share of its rate.
_SECOND_RATE = 0.15
# A detector that hardly varies has found nothing, and must not be magnified.
_LEAST_DETECTOR_SPREAD = 0.1


class Stages:
    def __init__(self, corpus: Corpus, views: Views, classes: int) -> None:
        self.corpus, self.views, self._classes = corpus, views, classes
        self._targets: dict[int, Targets] = {}

    def relevant_generator(self, settings: NarratorSettings) -> Generator:
        """Trained with the relevance loss alone."""
        _seed(settings, "generator")
        corpus, channels = self.corpus, self.views.pooled.shape[1]
        generator = Generator(settings, channels, self._classes, len(corpus.words))
        generator.follows.copy_(word_pairs(corpus.tokens, corpus.words))
        if settings.sees_image and settings.sees_words:
            self._fit_detectors(generator)
        described = self.views.described(generator, trained_on=True)
        generator.centre.copy_(described.mean(0))
        generator.spread.copy_(described.std(0, correction=0).clamp(min=1e-3))
        generator.spread[2 * channels :].clamp_(min=_LEAST_DETECTOR_SPREAD)
        loss = self._relevance(generator, described, settings.batch_size)
        _fit("Relevance", generator, loss, settings.relevance_steps, settings.rate)
        return generator

    def classifier(self, settings: NarratorSettings) -> SentenceClassifier:
        """Trained on the true sentences, then frozen and left in eval mode."""
        _seed(settings, "classifier")
        corpus = self.corpus
        classifier = SentenceClassifier(len(corpus.words), self._classes, settings.width // 2)
        captions = torch.arange(len(corpus.tokens))

        def loss() -> Tensor:
            parts = corpus.batch(settings.batch_size, captions)
            logits = torch.cat([classifier(trimmed(corpus.tokens[some])) for some in parts])
            return functional.cross_entropy(logits, corpus.classes[corpus.owners[torch.cat(parts)]])

        _fit("Sentence classifier", classifier, loss, settings.classifier_steps, 2 * settings.rate)
        return classifier

    def reinforce(self, generator: Generator, classifier: SentenceClassifier) -> None:
        """L_R + lambda L_D, and a reward for agreeing with the photo's own captions."""
        settings, corpus = generator.settings, self.corpus
        _seed(settings, "rewards")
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
            chances = classifier(sampled).softmax(1).gather(1, classes[:, None])[:, 0]
            rewards = settings.discriminative_weight * chances
            if settings.agreement_weight:
                rewards += settings.agreement_weight * corpus.agreements(sampled, photos)
            return relevance() + losses.reinforce(
                likelihoods.view(count, -1), rewards.view(count, -1)
            )

        rate = _SECOND_RATE * settings.rate
        _fit("Rewards", generator, loss, settings.reward_steps, rate)

    def _relevance(
        self, generator: Generator, described: Tensor, size: int
    ) -> Callable[[], Tensor]:
        corpus = self.corpus
        if (neighbours := generator.settings.neighbours) not in self._targets:
            self._targets[neighbours] = choose_targets(corpus, self.views.pooled, neighbours)
        captions, photos = self._targets[neighbours]
        mean_tokens = float(corpus.lengths[captions].float().mean()) + 1

        def likelihoods(some: Tensor) -> Tensor:
            context = generator.context(described[photos[some]], corpus.classes[photos[some]])
            return generator.log_likelihoods(trimmed(corpus.tokens[captions[some]]), context)

        def loss() -> Tensor:
            parts = corpus.batch(size, captions)
            return losses.relevance(torch.cat(list(map(likelihoods, parts))), mean_tokens)

        return loss

    def _fit_detectors(self, generator: Generator) -> None:
        detectors, views = generator.detectors, self.views
        shares = self.corpus.word_shares(detectors.words)
        detectors.start(views.regions(torch.randperm(len(views))[:256]), shares.mean(0))

        def loss() -> Tensor:
            photos = torch.randint(len(views), (_DETECTOR_BATCH,))
            logits = detectors(views.regions(photos))
            taught = (photos[:, None] % FOLDS != torch.arange(FOLDS)).float()[..., None]
            targets = shares[photos, None].expand_as(logits)
            return functional.binary_cross_entropy_with_logits(logits, targets, taught)

        _fit("Word detectors", detectors, loss, generator.settings.detector_steps, _DETECTOR_RATE)


def _seed(settings: NarratorSettings, moment: str) -> None:
    torch.manual_seed(zlib.crc32(f"{settings.seed} {moment}".encode()))


def _fit(
    title: str, module: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float
) -> None:
    """The rate rises over a tenth of the steps, then falls to zero."""
    parameters: Iterable[Tensor] = list(module.requires_grad_().train().parameters())
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=0.05, fused=True)
    for step in progress(range(steps), title, steps, "step"):
        optimiser.param_groups[0]["lr"] = rate * min(10 * (step + 1) / steps, 1 - step / steps)
        with mixed_precision(torch.device("cpu")):
            value = loss()
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
    module.requires_grad_(False).eval().zero_grad()
