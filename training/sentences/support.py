"""Whether a region supports a claim, judged from that region's feature and nothing else."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.training.sentences.claims import Claims
from protolens.training.sentences.detectors import whitening
from protolens.training.sentences.fitting import fit

_BATCH, _RATE, _DECAY = 128, 0.01, 1.0
_SAMPLE = 1024
# The logit of what needs no judging: that the whole photo holds a part, or any region the thing.
_CERTAIN = 20.0
# Evidence falls this much faster below even odds, so that the generator sees what it may not say.
_STEEP = 10


class Support(nn.Module):
    """Two linear judges, and a claim needs both: the region holds the part, and the claim fits."""

    def __init__(self, channels: int, claims: int, parts: int, words: int) -> None:
        super().__init__()
        self.sizes = [parts, claims]
        self.centre = nn.Buffer(torch.zeros(channels))
        self.part_of = nn.Buffer(torch.zeros(claims, dtype=torch.long))
        self.uses = nn.Buffer(torch.zeros(claims, words))  # whether a claim has a word
        self.even = nn.Buffer(torch.tensor(0.0))  # the logit of being said that even odds give
        self.weight = nn.Parameter(torch.zeros(channels, parts + claims))
        self.bias = nn.Parameter(torch.zeros(parts + claims))

    def forward(self, regions: Tensor) -> Tensor:
        """[N, R, K], above 0 where a region supports a claim. The last region is the photo."""
        return torch.minimum(*self.judge(regions))

    def judge(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """[N, R, K] each, above 0 if it is likely: a region holds a claim's part; it is true."""
        logits = (regions - self.centre) @ self.weight + self.bias
        holds, fits = logits.float().split(self.sizes, 2)
        return self._of_claims(holds[:, :-1]), fits - self.even

    def usual(self) -> Tensor:
        """[K]: the chance that a caption makes each claim of an average region's photo."""
        return self.bias.split(self.sizes)[1].sigmoid()

    def evidence(self, support: Tensor, shown: Tensor) -> Tensor:
        """[N, W + K] in 0..1: the best that a `shown` region [N, R] gives each word and claim."""
        claims = (support.minimum(_STEEP * support).sigmoid() * shown[..., None]).amax(1)
        return torch.cat([(claims[..., None] * self.uses).amax(1), claims], 1)

    def learn(
        self,
        regions: Callable[[Tensor], Tensor],
        claims: Claims,
        located: tuple[Tensor, Tensor],
        words: Sequence[str],
        steps: int,
    ) -> None:
        """`located` is some photos [M], and how much of each part their windows hold [M, R, H]."""
        photos, held = located
        made, pairs = (claims.counts > 0).float(), claims.lexicon.claims
        self.part_of.copy_(claims.part_of())
        self.even.fill_(claims.recall / 2).logit_()
        self.uses.copy_(
            torch.tensor([[w in c for w in words[: self.uses.shape[1]]] for c in pairs])
        )
        centre, whiten = whitening(regions(torch.randperm(len(made))[:_SAMPLE]).flatten(0, 1))
        self.centre.copy_(centre)
        usual = torch.cat([held.mean((0, 1)), made.mean(0)]).logit(1e-3)
        known = torch.full((len(made), *held.shape[1:]), torch.nan).index_copy(0, photos, held)

        def loss() -> Tensor:
            some = torch.randint(len(made), (_BATCH,))
            logits = (regions(some) - self.centre) @ whiten @ self.weight
            holds, fits = (logits.float() + self.bias + usual).split(self.sizes, 2)
            holds, wanted = holds[:, :-1], known[some]
            # A region that lacks the part could only guess its traits from the class.
            in_view = self._of_claims(holds.detach()).sigmoid()
            return _missed(holds, wanted.nan_to_num(), wanted.isfinite()) + _missed(
                fits, made[some, None].expand_as(fits), in_view
            )

        fit("Judging regions", self, loss, steps, _RATE, _DECAY)
        self.weight.copy_(whiten @ self.weight)
        self.bias.add_(usual)

    def _of_claims(self, holds: Tensor) -> Tensor:
        """From the windows' parts [N, R - 1, H] to every region's claims [N, R, K]."""
        return functional.pad(holds, (0, 1, 0, 1), value=_CERTAIN)[..., self.part_of]


def _missed(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    total = functional.binary_cross_entropy_with_logits(
        logits, targets, weights.float(), reduction="sum"
    )
    return total / len(logits)
