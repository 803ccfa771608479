"""FGVis: a mask at full resolution, kept from inventing evidence by a filter on the gradient."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, fx, nn

from protolens.audit.methods.base import Attribution, Job, Method, blend, scaled
from protolens.audit.methods.mask_losses import Span, step_size
from protolens.audit.methods.rectified import as_features, calls, rectified
from protolens.schemas.audit import Budget

_AREA = 1.0


@contextmanager
def bounded_by_first_pass(graph: fx.GraphModule) -> Iterator[None]:
    """No gradient passes a ReLU's unit that is more active than it was in the first pass."""
    bounds: dict[nn.Module, Tensor] = {}

    def clip(relu: nn.Module, inputs: object, output: Tensor) -> None:
        bound = bounds.setdefault(relu, output.detach())
        if output.requires_grad:
            allowed = output.detach() <= bound
            output.register_hook(lambda gradient: gradient * allowed)

    with ExitStack() as hooks:
        for _, relu in calls(graph, nn.ReLU):
            hooks.enter_context(relu.register_forward_hook(clip))
        yield


def fgvis(job: Job) -> Attribution:
    """The preservation game: the fewest pixels that keep the evidence.

    A unit's bound holds for one view, so the regions and the wide look stay as they were.
    """
    subject, graph, steps = job.subject, rectified(job.subject), _steps(job.effort)
    regions = subject.regions(job.image)

    def features(mask: Tensor) -> Tensor:
        subject.count("gradient" if mask.requires_grad else "forward", 1)
        views = subject.views(blend(job.image, mask, subject.grey), regions)
        with subject.precision():
            return as_features(graph(views))

    mask = torch.full((subject.size, subject.size), 0.5, requires_grad=True)
    optimiser = torch.optim.Adam([mask], step_size(steps, reach=2))
    with bounded_by_first_pass(graph):
        whole, hidden = features(torch.ones(())), features(torch.zeros(()))
        evidence = partial(subject.read_evidence, target=job.target, wide=subject.widened(whole))
        span = Span.between(evidence(whole), evidence(hidden))
        for _ in range(steps):
            optimiser.zero_grad()
            (span.loss(evidence(features(mask)), "ssr") + _AREA * mask.mean()).backward()
            optimiser.step()
            mask.data.clamp_(0, 1)
    return Attribution(mask)


def _steps(effort: float) -> int:
    return scaled(120, effort, least=8)


METHODS = [
    Method(
        "fgvis", fgvis, lambda effort: Budget(forward=2, gradient=_steps(effort)), relu_only=True
    )
]
