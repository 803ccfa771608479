"""Eight-bit weights and inputs for one linear layer, y = x W, with the least change to y."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# New photos reach a little past the ranges that calibration saw.
_HEADROOM = 1.1
_DAMPING = 0.01
_BLOCK = 64


class InputStatistics:
    def __init__(self, channels: int) -> None:
        self.low, self.high = torch.zeros(channels), torch.zeros(channels)
        self._moment, self._count = torch.zeros(channels, channels), 0

    def add(self, inputs: Tensor) -> None:
        """inputs [T, C]."""
        self.low, self.high = self.low.minimum(inputs.amin(0)), self.high.maximum(inputs.amax(0))
        self._moment.addmm_(inputs.T, inputs)
        self._count += len(inputs)

    @property
    def moment(self) -> Tensor:
        """E[x^T x] [C, C]."""
        return self._moment / self._count


@dataclass(frozen=True)
class RoundedLayer:
    """y = (clip(round(x / steps) + zero, 0, 255) - zero) (weights x weight_steps)."""

    steps: Tensor  # [C]
    zero: int
    weights: Tensor  # [C, O], int8
    weight_steps: Tensor  # [O]


def round_layer(weights: Tensor, inputs: InputStatistics) -> RoundedLayer:
    """SmoothQuant's balance between inputs and weights, chosen by layer, then GPTQ's rounding."""
    moment = inputs.moment.double()
    damped = moment + torch.diag(_DAMPING * moment.diagonal() + 1e-6 * moment.diagonal().mean())
    # The inverse's upper Cholesky factor, without the inverse.
    factor = torch.linalg.cholesky(damped.flip(0, 1)).flip(0, 1).float()
    spread = torch.linalg.solve_triangular(factor, torch.eye(len(factor)), upper=True)
    steps, zero = min(
        (_input_steps(weights, inputs, balance / 10) for balance in range(5, 11)),
        key=lambda choice: _expected_error(weights, choice[0], spread),
    )
    scaled = weights * steps[:, None]
    weight_steps = scaled.abs().amax(0).clamp(min=1e-20) / 127
    rounded = _round_in_turn(scaled / weight_steps, spread * steps)
    return RoundedLayer(steps, zero, rounded, weight_steps)


def _input_steps(weights: Tensor, inputs: InputStatistics, balance: float) -> tuple[Tensor, int]:
    """Each channel's step, and their shared zero. At balance 1, each fills the eight bits."""
    reach = torch.maximum(inputs.high, -inputs.low)
    reach, size = (
        each.clamp(min=1e-3 * each.mean() + 1e-9) for each in (reach, weights.norm(2, 1))
    )
    scale = reach**balance / size ** (1 - balance)
    low, high = (inputs.low / scale).min(), (inputs.high / scale).max().clamp(min=1e-6)
    return scale * _HEADROOM * (high - low) / 255, round(float(-255 * low / (high - low)))


def _expected_error(weights: Tensor, steps: Tensor, spread: Tensor) -> float:
    """Up to a constant, the squared error in y from rounding the inputs and the weights."""
    scaled = weights * steps[:, None]
    unexplained = (spread.diagonal() * steps).pow(-2).sum()
    return float(scaled.square().sum() + (scaled.abs().amax(0) / 127).square().sum() * unexplained)


def _round_in_turn(weights: Tensor, spread: Tensor) -> Tensor:
    """Round row by row, and let the later rows make up for each error.

    `spread` [C, C] is the upper Cholesky factor of the inverse of the inputs' moment.
    """
    weights, spread = weights.clone(), spread / spread.diagonal()[:, None]
    for start in range(0, len(weights), _BLOCK):
        end = min(start + _BLOCK, len(weights))
        errors = torch.empty(end - start, weights.shape[1])
        # NumPy's calls are several times cheaper than torch's, and there is one for every row.
        rows, made, passed_on = (
            weights[start:end].numpy(),
            errors.numpy(),
            spread[start:end, start:end].T.numpy(),
        )
        for at, row in enumerate(rows):
            wanted = row - passed_on[at, :at] @ made[:at]
            np.rint(wanted, out=row).clip(-127, 127, out=row)
            made[at] = wanted - row
        weights[end:].addmm_(spread[start:end, end:].T, errors, alpha=-1)
    return weights.to(torch.int8)
