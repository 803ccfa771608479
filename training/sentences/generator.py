"""The two-layer LSTM. The first layer sees words only; image and class enter the second."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.narrator import END, LONGEST_SENTENCE, NarratorSettings
from protolens.training.sentences.detectors import MOST_DETECTORS, WordDetectors
from protolens.training.sentences.support import Support
from protolens.training.sentences.vocabulary import previous_tokens

_WORD_DROPOUT, _FEATURE_DROPOUT = 0.1, 0.5
_WORD_SCALE = 0.5
# A detector's probability below about this says little.
_FAINT = 0.02
# Taken from a logit. Unlike infinity, it leaves a choice when every word breaks a rule.
_FORBIDDEN = 1e4


class Generator(nn.Module):
    follows: Tensor  # [V, V]: the word pairs that a sentence may use
    centre: Tensor  # [D], as is `spread`: of the training photos' descriptions
    spread: Tensor

    def __init__(self, settings: NarratorSettings, channels: int, classes: int, words: int) -> None:
        super().__init__()
        self.settings, self.channels = settings, channels
        width, self.hinted = settings.width, min(words, MOST_DETECTORS)
        detected = self.hinted + settings.claims
        self.detectors: Support | WordDetectors = (
            Support(channels, settings.claims, settings.parts, self.hinted)
            if settings.claims
            else WordDetectors(channels, self.hinted)
        )
        self.image = nn.Linear(2 * channels + detected, width // 2)
        self.classes = nn.Embedding(classes, width if settings.averaged_classes else width // 4)
        nn.init.normal_(self.classes.weight, std=0.1)
        self.embed = nn.Embedding(words, width // 2)
        self.first = nn.LSTM(width // 2, width, batch_first=True)
        self.second = nn.LSTM(
            width + width // 2 + self.classes.embedding_dim, width, batch_first=True
        )
        self.output = nn.Linear(width, words)
        self.register_buffer("follows", torch.ones(words, words, dtype=torch.bool))
        self.register_buffer("centre", torch.zeros(2 * channels + detected))
        self.register_buffer("spread", torch.ones(2 * channels + detected))

    def describe(
        self,
        pooled: Tensor,
        patches: Tensor,
        regions: Tensor,
        matched: Tensor,
        folds: Tensor | None = None,
    ) -> Tensor:
        """[N, D]: all that is seen of an image. Training photos come with their `folds`."""
        found = self.detectors(regions)
        if isinstance(self.detectors, Support):
            seen = self.detectors.evidence(found, matched > 0)
        else:
            seen = found.mean(1) if folds is None else found[torch.arange(len(folds)), folds]
            seen = seen.sigmoid()
        return torch.cat([pooled, patches, seen**self.settings.doubt], 1)

    def context(self, description: Tensor, label: Tensor) -> Tensor:
        """The paper's [v, e_c]."""
        settings = self.settings
        standard = (description - self.centre) / self.spread
        features, words = standard[:, : 2 * self.channels], standard[:, 2 * self.channels :]
        features = functional.dropout(
            features * settings.feature_scale, _FEATURE_DROPOUT, self.training
        )
        pooled, patches = features.chunk(2, 1)
        seen = pooled, patches * settings.sees_patches, words * _WORD_SCALE * settings.sees_words
        image = self.image(torch.cat(seen, 1) * settings.sees_image)
        classes = self.classes(label).detach() if settings.averaged_classes else self.classes(label)
        return torch.cat([image.float(), classes * settings.sees_class], 1)

    def states(self, previous: Tensor, context: Tensor) -> Tensor:
        """[N, T, H]: the second layer's h after each of the tokens `previous` [N, T]."""
        first = self.first(self._thinned(self.embed(previous)))[0]
        steady = context[:, None].expand(-1, previous.shape[1], -1).to(first.dtype)
        return self.second(torch.cat([first, steady], 2))[0]

    def log_likelihoods(self, tokens: Tensor, context: Tensor, as_sampled: bool = False) -> Tensor:
        """[N]: sum over t of log p(w_t | w_<t, f, c) for `tokens` [N, T], up to the first END."""
        previous = previous_tokens(tokens)
        logits = self.output(self._thinned(self.states(previous, context))).float()
        logits = self._allowed(logits, previous) if as_sampled else logits
        terms = logits.log_softmax(2).gather(2, tokens[..., None])[..., 0]
        return terms[:, 0] + (terms * (previous != END)).sum(1)

    def advance(self, context: Tensor, state: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        """The next word's logits [N, V], and both layers' h and c [4, N, H]."""
        first = _lstm_step(self.first, self.embed(token), state[0], state[1])
        second = _lstm_step(self.second, torch.cat([first[0], context], 1), state[2], state[3])
        return self.output(second[0]).float(), torch.stack([*first, *second])

    def hints(self, description: Tensor) -> Tensor:
        """[N, V], added to the logits: how much more than usual the detectors see of each word."""
        words = slice(2 * self.channels, 2 * self.channels + self.hinted)
        seen, usual = description[:, words], self.centre[words]
        hints = self.settings.grounding * ((seen + _FAINT) / (usual + _FAINT)).log()
        return functional.pad(hints, (0, len(self.follows) - self.hinted))

    def choose(self, logits: Tensor, hints: Tensor, history: Tensor) -> Tensor:
        """[N]: the best token that may follow `history` [N, T] and repeats no three words."""
        said = torch.zeros_like(logits).scatter_add(1, history, torch.ones_like(history).float())
        logits = logits + torch.where(said > 0, hints.clamp(max=0), hints)
        again = (history[:, :-2] == history[:, -2:-1]) & (history[:, 1:-1] == history[:, -1:])
        again &= history[:, 2:] != END
        repeats = torch.zeros_like(logits).scatter_add(1, history[:, 2:], again.float())
        return (self._allowed(logits, history[:, -1]) - repeats * _FORBIDDEN / 100).argmax(1)

    @torch.no_grad()
    def write(self, context: Tensor, hints: Tensor | None, most: int = LONGEST_SENTENCE) -> Tensor:
        """Tokens [N, T], padded with END: greedy sentences or, without `hints`, draws from p.

        `hints` are [N, V], or [T, N, V] if they differ from place to place.
        """
        history = torch.full((len(context), LONGEST_SENTENCE + most), END)
        state = context.new_zeros(4, len(context), self.settings.width)
        live = torch.arange(len(context))
        for at in range(LONGEST_SENTENCE, LONGEST_SENTENCE + most):
            logits, state = self.advance(context[live], state, history[live, at - 1])
            if hints is None:
                tokens = _draw(self._allowed(logits, history[live, at - 1]))
            else:
                here = hints if hints.ndim == 2 else hints[at - LONGEST_SENTENCE]
                tokens = self.choose(logits, here[live], history[live, :at])
            history[live, at] = tokens
            live, state = live[tokens != END], state[:, tokens != END]
            if not len(live):
                break
        return history[:, LONGEST_SENTENCE : at + 1]

    def _allowed(self, logits: Tensor, previous: Tensor) -> Tensor:
        return torch.where(self.follows[previous], logits, logits - _FORBIDDEN)

    def _thinned(self, steps: Tensor) -> Tensor:
        """Dropout with one mask for a whole sentence [N, T, D], which costs next to nothing."""
        return steps * functional.dropout(
            torch.ones_like(steps[:, :1]), _WORD_DROPOUT, self.training
        )


def _lstm_step(layer: nn.LSTM, inputs: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    input_weight, state_weight, input_bias, state_bias = layer.parameters()
    gates = functional.linear(inputs, input_weight, input_bias).float()
    gates = gates + functional.linear(h, state_weight, state_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    c = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * c.tanh(), c


def _draw(logits: Tensor) -> Tensor:
    """As `torch.multinomial`, in a tenth of the time."""
    below = logits.softmax(1).cumsum(1)
    return torch.searchsorted(below, (1 - torch.rand(len(logits), 1)) * below[:, -1:])[:, 0]
