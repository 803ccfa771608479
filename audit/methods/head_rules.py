"""Rules for the head, whose normalisation, softmax and maximum no library covers."""

from collections.abc import Callable
from typing import Any

import torch
from captum.attr import IntegratedGradients
from torch import Tensor
from torch.overrides import TorchFunctionMode

from protolens.audit.methods.base import Job

PATH_STEPS = 16


class _FixedLengths(TorchFunctionMode):
    """`training.addons.unit` divides by a length with `rsqrt`; here that has no gradient."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        return result.detach() if func is Tensor.rsqrt else result


def score_at_fixed_lengths(job: Job, features: Tensor) -> Tensor:
    """The score of all the views given, with a gradient that points along the prototypes.

    A cosine's own gradient is orthogonal to the cell, and vanishes at a perfect match. A method
    that multiplies it with the features would be blind just where the model looks.
    """
    with _FixedLengths():
        return job.subject.read_score(features, job.target, features.shape[1])


def multipliers(job: Job, features: Tensor, reference: Tensor) -> Tensor:
    """m [1, L, T, C] with sum(m x (features - reference)) = f(features) - f(reference), exactly.

    These are integrated gradients. The little that their steps miss is added along the path.
    All the views given count all the way, since a score that jumps has no such integral.
    """

    def score(cells: Tensor) -> Tensor:
        job.subject.count("head", len(cells))
        return job.subject.read_score(cells, job.target, cells.shape[1])

    mean = IntegratedGradients(score, multiply_by_inputs=False).attribute(
        features, reference, n_steps=PATH_STEPS, method="riemann_middle"
    )
    change, (end, start) = features - reference, score(torch.cat([features, reference]))
    missed = end - start - (mean * change).sum()
    # A view that wins no match on the way must get no share of that either.
    along = change * mean.any((2, 3), keepdim=True)
    return (mean + missed * along / along.square().sum().clamp(min=1e-20)).float()
