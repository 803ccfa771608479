"""How LRP and DeepLIFT cross a transformer. Under these rules, a map is input x gradient."""

from collections import deque
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from protolens.audit.methods.layer_rules import (
    Function,
    LayerRules,
    UncoveredError,
    with_gradient_of,
)
from protolens.audit.subject import Subject

# How much more the gamma rule weighs contributions that have the sign of their sum.
_CONVOLUTION_GAMMA, _LINEAR_GAMMA = 0.25, 0.05
# The rescale rule measures a slope over at least twice this distance.
_LEAST_STEP = 1e-3
_uncovered: WeakKeyDictionary[Subject, str | None] = WeakKeyDictionary()


class Conservative(LayerRules):
    """CP-LRP (Ali et al.), with the gamma rule that Achtibat et al. add for vision transformers.

    Attention weights and a normalisation's scale count as constants. Each layer then hands on all
    the relevance that it gets, apart from the share of its bias.
    """

    def softmax(self, logits: Tensor, dim: int) -> Tensor:
        return logits.detach().softmax(dim)

    def inverse_root(self, variance: Tensor) -> Tensor:
        return variance.detach().rsqrt()

    def activation(self, function: Function, inputs: Tensor) -> Tensor:
        """The identity rule: a unit's input has the relevance of its output."""
        output = function(inputs.detach())
        return with_gradient_of(output, inputs * (output / inputs.detach()).nan_to_num(0, 0, 0))

    def product(self, function: Function, left: Tensor, right: Tensor) -> Tensor:
        """The uniform rule: each factor gets half."""
        output = function(left, right)
        return with_gradient_of(output, output / 2)

    def weighted(self, layer: Function, inputs: Tensor, *args: Any, **options: Any) -> Tensor:
        """The contributions with the sign of their sum z add up to (z + sign(z) sum |.|) / 2."""
        gamma = _LINEAR_GAMMA if args[0].ndim == 2 else _CONVOLUTION_GAMMA
        output = layer(inputs, *args, **options)
        sizes = (each.abs() if isinstance(each, Tensor) else each for each in (inputs, *args))
        shares = output + gamma * (output + output.detach().sign() * layer(*sizes, **options)) / 2
        return with_gradient_of(output, shares * (output / shares).detach().nan_to_num(0, 0, 0))


class Rescale(LayerRules):
    """DeepLIFT: each gradient times the change of its input is exactly the change of the output.

    The first pass under these rules is that of the reference, and the second that of the image.
    """

    def __init__(self) -> None:
        super().__init__()
        self._references: deque[Tensor] = deque()
        self._passes = 0

    def __enter__(self) -> Any:
        self._passes += 1
        return super().__enter__()

    def _pair(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """These inputs, and what they were for the reference."""
        if self._passes == 1:
            self._references.append(inputs.detach().clone())
            return inputs.detach(), inputs.detach()
        return inputs.detach(), self._references.popleft()

    def activation(self, function: Function, inputs: Tensor) -> Tensor:
        now, before = self._pair(inputs)
        middle, step = (now + before) / 2, ((now - before).abs() / 2).clamp(min=_LEAST_STEP)
        slope = (function(middle + step) - function(middle - step)) / (2 * step)
        return with_gradient_of(function(now), inputs * slope)

    def product(self, function: Function, left: Tensor, right: Tensor) -> Tensor:
        """The Shapley values of two factors: each one's change times the other's mean."""
        (a, a_before), (b, b_before) = self._pair(left), self._pair(right)
        linear = function(left, (b + b_before) / 2) + function((a + a_before) / 2, right)
        return with_gradient_of(function(a, b), linear)

    def inverse_root(self, variance: Tensor) -> Tensor:
        now, before = (each.sqrt() for each in self._pair(variance))
        return with_gradient_of(1 / now, -variance / (now * before * (now + before)))

    def softmax(self, logits: Tensor, dim: int) -> Tensor:
        """The rescale rule for exp(log p). The shift of all log p is what keeps the sum at 1."""
        now, before = (each.log_softmax(dim) for each in self._pair(logits))
        apart = (now - before).abs().clamp(min=1e-12)
        slope = now.maximum(before).exp() * -torch.expm1(-apart) / apart
        shift = (slope * logits).sum(dim, keepdim=True) / slope.sum(dim, keepdim=True)
        return with_gradient_of(now.exp(), slope * (logits - shift))


def uncovered(subject: Subject) -> str | None:
    """An operation of the backbone for which these rules have nothing, if there is one."""
    if subject not in _uncovered:
        view = subject.as_views(torch.zeros(1, 3, subject.view_size, subject.view_size))[0]
        view.requires_grad_()
        try:
            with Conservative():
                subject.encoder.tokens(view, exact=True)
            _uncovered[subject] = None
        except UncoveredError as error:
            _uncovered[subject] = str(error)
    return _uncovered[subject]
