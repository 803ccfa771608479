"""Saliency, SmoothGrad, deconvnet and guided backprop: the largest magnitude over the colours."""

from functools import partial

from captum.attr import Deconvolution, GuidedBackprop, NoiseTunnel, Saliency
from torch import Tensor, nn

from protolens.audit.methods.base import Attribution, Job, Method, scaled
from protolens.audit.methods.head_rules import score_at_fixed_lengths
from protolens.audit.methods.rectified import as_features, obstacle, rectified
from protolens.audit.subject import Subject
from protolens.schemas.audit import Budget

_NOISE = 0.15


class _Scorer(nn.Module):
    """captum changes the ReLUs among a module's children, and these are the backbone's alone."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.backbone, self.job = rectified(job.subject), job
        self.looks = job.looked_at()[0].shape[1]

    def forward(self, images: Tensor) -> Tensor:
        self.job.subject.count("gradient", len(images))
        maps = self.backbone(self.job.subject.views(images)[:, : self.looks].flatten(0, 1))
        return score_at_fixed_lengths(self.job, as_features(maps, len(images)))


def saliency(job: Job) -> Attribution:
    return _strongest(Saliency(job.score).attribute(job.image.clone().requires_grad_()))


def smoothgrad(job: Job) -> Attribution:
    mean = NoiseTunnel(Saliency(job.score)).attribute(
        job.image.clone().requires_grad_(),
        nt_samples=_copies(job.effort),
        nt_samples_batch_size=job.subject.gradient_batch,
        stdevs=_NOISE,
    )
    return _strongest(mean)


def by_relu_rule(rule: type[Deconvolution | GuidedBackprop], job: Job) -> Attribution:
    return _strongest(rule(_Scorer(job)).attribute(job.image.clone().requires_grad_()))


def _strongest(gradient: Tensor) -> Attribution:
    return Attribution(gradient[0].abs().amax(0))


def _copies(effort: float) -> int:
    return scaled(48, effort, least=4)


def _needs_relus(subject: Subject) -> str | None:
    if (cause := obstacle(subject)) is None:
        return None
    backbone = subject.record.recipe.backbone
    return f"is defined for ReLU networks alone, and {backbone} {cause}. Use smoothgrad."


def _one(effort: float) -> Budget:
    return Budget(gradient=1)


def _look_and_one(effort: float) -> Budget:
    return Budget(forward=1, gradient=1)


METHODS = [
    Method("saliency", saliency, _one),
    Method("smoothgrad", smoothgrad, lambda effort: Budget(gradient=_copies(effort))),
    Method("deconvnet", partial(by_relu_rule, Deconvolution), _look_and_one, refusal=_needs_relus),
    Method(
        "guided-backprop",
        partial(by_relu_rule, GuidedBackprop),
        _look_and_one,
        refusal=_needs_relus,
    ),
]
