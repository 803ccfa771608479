"""FGVis: a mask at full resolution, kept from inventing evidence by a filter on the gradient."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, fx, nn

from protolens.audit.methods.base import Attribution, Job, Method, scaled
from protolens.audit.methods.mask_losses import Span, step_size
from protolens.audit.methods.rectified import as_cells, calls, rectified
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
    """The preservation game: the fewest pixels that keep the evidence."""
    subject, graph, steps = job.subject, rectified(job.subject), _steps(job.effort)
    inputs = subject.normalise(job.image)

    def evidence(mask: Tensor) -> Tensor:
        subject.count("gradient" if mask.requires_grad else "forward", 1)
        with subject.precision():
            maps = graph(inputs * mask.to(subject.device))
        return subject.read_evidence(as_cells(maps), job.target)

    mask = torch.full((subject.size, subject.size), 0.5, requires_grad=True)
    optimiser = torch.optim.Adam([mask], step_size(steps, reach=2))
    with bounded_by_first_pass(graph):
        span = Span.between(evidence(torch.ones(())), evidence(torch.zeros(())))
        for _ in range(steps):
            optimiser.zero_grad()
            (span.loss(evidence(mask), "ssr") + _AREA * mask.mean()).backward()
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
