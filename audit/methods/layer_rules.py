"""A transformer's forward pass, with another gradient at each operation that is not linear.

The rules catch torch's functions and not modules, because attention has no module for its softmax
or its products. An operation that is neither linear nor has a rule raises `UncoveredError`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

type Function = Callable[..., Tensor]

ACTIVATIONS = ("relu", "gelu", "silu")
_PRODUCTS: dict[str, Function] = {"mul": torch.mul, "matmul": torch.matmul}
# In each input that depends on the image, apart from a constant.
_LINEAR = frozenset(
    (
        *("view", "reshape", "permute", "transpose", "flatten", "unflatten", "contiguous", "get"),
        *("getitem", "expand", "unbind", "chunk", "split", "narrow", "cat", "pad", "roll", "to"),
        *("float", "add", "iadd", "radd", "sub", "rmul", "mean", "dropout", "batch_norm"),
        *("avg_pool2d", "adaptive_avg_pool2d"),
    )
)


class UncoveredError(Exception):
    """Its text is the name of an operation without a rule."""


def with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    return value.detach() + (stand_in - stand_in.detach())


def name_of(function: Callable[..., Any]) -> str:
    return function.__name__.strip("_")


def _varies(value: object) -> bool:
    """Weights are frozen, so only what depends on the image has a gradient."""
    if isinstance(value, tuple | list):
        return any(map(_varies, value))
    return isinstance(value, Tensor) and value.requires_grad


class LayerRules(TorchFunctionMode, ABC):
    @abstractmethod
    def activation(self, function: Function, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def product(self, function: Function, left: Tensor, right: Tensor) -> Tensor:
        """Of two factors that both depend on the image."""

    @abstractmethod
    def softmax(self, logits: Tensor, dim: int) -> Tensor: ...

    @abstractmethod
    def inverse_root(self, variance: Tensor) -> Tensor: ...

    def weighted(self, layer: Function, inputs: Tensor, *args: Any, **options: Any) -> Tensor:
        """A linear layer or a convolution."""
        return layer(inputs, *args, **options)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, options = name_of(func), dict(kwargs or {})
        if not _varies([*args, *options.values()]):
            return func(*args, **options)
        if name in ACTIVATIONS:
            options.pop("inplace", None)
            return self.activation(lambda x: getattr(functional, name)(x, **options), args[0])
        if name in _PRODUCTS:
            return self._times(_PRODUCTS[name], *args)
        if name in ("linear", "conv2d"):
            return self.weighted(func, *args, **options)
        if name == "softmax":
            return self.softmax(args[0], args[1] if len(args) > 1 else options["dim"])
        if name == "layer_norm":
            return self._layer_norm(*args, **options)
        if name == "scaled_dot_product_attention":
            return self._attention(*args, **options)
        result = func(*args, **options)
        by_constant = name in ("div", "truediv") and not _varies(args[1])
        if _varies(result) and not (name in _LINEAR or by_constant):
            raise UncoveredError(name)
        return result

    def _times(self, function: Function, left: Tensor, right: Tensor) -> Tensor:
        both = _varies(left) and _varies(right)
        return self.product(function, left, right) if both else function(left, right)

    def _layer_norm(
        self,
        inputs: Tensor,
        shape: Sequence[int],
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
    ) -> Tensor:
        axes = tuple(range(-len(shape), 0))
        centred = inputs - inputs.mean(axes, keepdim=True)
        variance = self._times(torch.mul, centred, centred).mean(axes, keepdim=True) + eps
        scaled = self._times(torch.mul, centred, self.inverse_root(variance))
        return scaled * (1 if weight is None else weight) + (0 if bias is None else bias)

    def _attention(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0,
        is_causal: bool = False,
        scale: float | None = None,
    ) -> Tensor:
        if is_causal or (attn_mask is not None and attn_mask.dtype == torch.bool):
            raise UncoveredError("masked attention")
        logits = self._times(torch.matmul, queries * (scale or keys.shape[-1] ** -0.5), keys.mT)
        weights = self.softmax(logits if attn_mask is None else logits + attn_mask, -1)
        return self._times(torch.matmul, weights, values)
