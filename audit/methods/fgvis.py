"""FGVis: a mask at full resolution, kept from inventing evidence by a filter on the gradient."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from protolens.audit.methods.base import Job, Method, Together, blend, scaled, stacked
from protolens.audit.methods.layer_rules import ACTIVATIONS, name_of
from protolens.audit.methods.mask_losses import Span, step_size
from protolens.schemas.audit import Budget

_AREA = 1.0
_BOUNDED = (*ACTIVATIONS, "hardtanh", "relu6", "leaky_relu", "elu", "hardswish", "mish")


class BoundedByFirstPass(TorchFunctionMode):
    """No gradient passes an activation outside [min(0, h), max(0, h)], h being its first value."""

    def __init__(self) -> None:
        super().__init__()
        self._firsts: list[Tensor] = []

    def __enter__(self) -> Any:
        self._layer = 0
        return super().__enter__()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **(kwargs or {}))
        if name_of(func) in _BOUNDED:
            now = output.detach()
            if self._layer == len(self._firsts):
                self._firsts.append(now.clone())
            first = self._firsts[self._layer]
            self._layer += 1
            if output.requires_grad:
                allowed = now * (first - now) >= 0
                output.register_hook(lambda gradient: gradient * allowed)
        return output


def fgvis(jobs: Sequence[Job]) -> Tensor:
    """The preservation game: the fewest pixels that keep the evidence.

    A unit's bound holds for one view, so the regions and the looks stay as they were.
    """
    subject, steps, (images, target) = jobs[0].subject, _steps(jobs[0].effort), stacked(jobs)
    regions, bounded = subject.regions(images), BoundedByFirstPass()
    looks = subject.looks(subject.probe(images, regions))
    most, read = int(looks.max()), partial(subject.read_evidence, target=target, looks=looks)

    def evidence(masks: Tensor) -> Tensor:
        views = subject.views(blend(images, masks, subject.grey), regions)[:, :most]
        with bounded:
            features = subject.encode(views)
        return read(features)

    span = Span.between(evidence(images.new_ones(())), evidence(images.new_zeros(())))
    masks = torch.full_like(images[:, :1], 0.5, requires_grad=True)
    optimiser = torch.optim.Adam([masks], step_size(steps, reach=2))
    for _ in range(steps):
        optimiser.zero_grad()
        (len(jobs) * (span.loss(evidence(masks), "ssr") + _AREA * masks.mean())).backward()
        optimiser.step()
        masks.data.clamp_(0, 1)
    return masks[:, 0]


def _steps(effort: float) -> int:
    return scaled(120, effort, least=8)


METHODS = [
    Method("fgvis", Together(fgvis), lambda effort: Budget(forward=3, gradient=_steps(effort)))
]
