"""The stages of training. The networks are small, so they train on the CPU."""

import zlib
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from runtime.parallel import progress
from schemas.narrator import NarratorSettings
from training.device import mixed_precision
from training.sentences import losses
from training.sentences.classifier import SentenceClassifier
from training.sentences.corpus import Corpus
from training.sentences.generator import Generator
from training.sentences.views import Views
from training.sentences.vocabulary import trimmed, word_pairs

_DETECTOR_BATCH, _DETECTOR_RATE = 32, 0.01
_SAMPLES = 4
# The discriminative stage goes on from the relevance stage, at this share of its rate.
_SECOND_RATE = 0.15
# A detector that hardly varies has found nothing, and must not be magnified.
_LEAST_DETECTOR_SPREAD = 0.1


class Stages:
    def __init__(self, corpus: Corpus, views: Views, classes: int) -> None:
        self.corpus, self.views, self._classes = corpus, views, classes

    def relevant_generator(self, settings: NarratorSettings) -> Generator:
        """Trained with the relevance loss alone."""
        _seed(settings, "generator")
        corpus, channels = self.corpus, self.views.pooled.shape[1]
        generator = Generator(settings, channels, self._classes, len(corpus.words))
        generator.follows.copy_(word_pairs(corpus.tokens, corpus.words))
        if settings.sees_image and settings.sees_words:
            self._fit_detectors(generator)
        described = self.views.described(generator)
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
        batches = corpus.batches(settings.batch_size, corpus.weights(0))

        def loss() -> Tensor:
            some = next(batches)
            logits = classifier(trimmed(corpus.tokens[some]))
            return functional.cross_entropy(logits, corpus.classes[corpus.owners[some]])

        _fit("Sentence classifier", classifier, loss, settings.classifier_steps, 2 * settings.rate)
        return classifier

    def make_discriminative(self, generator: Generator, classifier: SentenceClassifier) -> None:
        """L_R + lambda L_D, with half of each batch sampled."""
        settings, corpus = generator.settings, self.corpus
        _seed(settings, "discriminative")
        described, half = self.views.described(generator), max(settings.batch_size // 2, _SAMPLES)
        relevance = self._relevance(generator, described, half)
        # Sampling stops at a length that few captions exceed.
        most = int(corpus.lengths.float().quantile(0.9)) + 2

        def loss() -> Tensor:
            photos = torch.randint(len(described), (half // _SAMPLES,)).repeat_interleave(_SAMPLES)
            classes = corpus.classes[photos]
            # Without dropout, so that a sentence is scored by the network that drew it.
            context = generator.eval().context(described[photos], classes)
            sampled = generator.write(context, sample=True, most=most)
            likelihoods = generator.log_likelihoods(sampled, context).view(-1, _SAMPLES)
            rewards = classifier(sampled).softmax(1).gather(1, classes[:, None]).view(-1, _SAMPLES)
            generator.train()
            weight = settings.discriminative_weight
            return relevance() + weight * losses.discriminative(likelihoods, rewards)

        rate = _SECOND_RATE * settings.rate
        _fit("Discriminative", generator, loss, settings.discriminative_steps, rate)

    def _relevance(
        self, generator: Generator, described: Tensor, size: int
    ) -> Callable[[], Tensor]:
        corpus = self.corpus
        batches = corpus.batches(size, corpus.weights(generator.settings.consensus))
        mean_tokens = float(corpus.lengths.float().mean()) + 1

        def loss() -> Tensor:
            some = next(batches)
            photos = corpus.owners[some]
            context = generator.context(described[photos], corpus.classes[photos])
            likelihoods = generator.log_likelihoods(trimmed(corpus.tokens[some]), context)
            return losses.relevance(likelihoods, mean_tokens)

        return loss

    def _fit_detectors(self, generator: Generator) -> None:
        detectors, views = generator.detectors, self.views
        shares = self.corpus.word_shares(len(detectors.bias))
        detectors.start(views.regions(torch.randperm(len(views))[:256]), shares.mean(0))

        def loss() -> Tensor:
            photos = torch.randint(len(views), (_DETECTOR_BATCH,))
            logits = detectors(views.regions(photos))
            return functional.binary_cross_entropy_with_logits(logits, shares[photos])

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
