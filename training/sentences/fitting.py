"""The one training loop of the generator and its helpers. They are small, so it uses the CPU."""

import zlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

from protolens.runtime.parallel import progress
from protolens.schemas.narrator import NarratorSettings
from protolens.training.loop.device import mixed_precision


def seed(settings: NarratorSettings, moment: str) -> None:
    torch.manual_seed(zlib.crc32(f"{settings.seed} {moment}".encode()))


def fit(
    title: str,
    module: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    decay: float = 0.05,
) -> None:
    """The rate rises over a tenth of the steps, then falls to zero."""
    parameters = list(module.requires_grad_().train().parameters())
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=decay, fused=True)
    for step in progress(range(steps), title, steps, "step"):
        optimiser.param_groups[0]["lr"] = rate * min(10 * (step + 1) / steps, 1 - step / steps)
        with mixed_precision(torch.device("cpu")):
            value = loss()
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
    module.requires_grad_(False).eval().zero_grad()
