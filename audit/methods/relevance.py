"""LRP and DeepLIFT: the score shared out among the features, and then among the pixels."""

from collections.abc import Callable

import torch
from captum.attr import DeepLift
from torch import Tensor, nn

from protolens.audit.methods.attention_rules import Conservative, Rescale, uncovered
from protolens.audit.methods.base import Attribution, Job, Method
from protolens.audit.methods.head_rules import PATH_STEPS, multipliers
from protolens.audit.methods.rectified import as_features, obstacle
from protolens.audit.methods.relu_rules import with_relu_pooling, with_z_plus
from protolens.audit.placing import paste
from protolens.audit.subject import Subject
from protolens.schemas.audit import Budget


class _Weighted(nn.Module):
    """The backbone, followed by the head's multipliers as a linear layer."""

    def __init__(self, job: Job, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone, self.job = backbone, job

    def forward(self, inputs: Tensor) -> Tensor:
        """DeepLift stacks the image's views and their references. Each gets its own share."""
        self.job.subject.count("gradient", 2)
        features = as_features(self.backbone(inputs), 2)
        weights = multipliers(self.job, *features.detach().split(1))
        return (features * weights).sum((2, 3)).flatten()


def lrp(job: Job) -> Attribution:
    """It shares out the score less the head's bias, which is its score for features of zero."""
    subject, (views, regions) = job.subject, job.looked_at()
    views.requires_grad_()
    if obstacle(subject):
        with Conservative():
            features = subject.encode(views, exact=True)
    else:
        subject.count("gradient", 1)
        features = as_features(with_z_plus(subject)(views[0]))
    weights = multipliers(job, features.detach(), torch.zeros_like(features))
    values = _shares(job, views, regions, features, weights)
    relevance = float((features.detach() * weights).sum())
    findings = {"relevance": relevance, "kept_by_biases": relevance - float(values.sum())}
    return Attribution(values, findings)


def deeplift(job: Job) -> Attribution:
    """Sums to f(x) - f(grey), as all regions of a grey image are the same."""
    subject, (views, regions) = job.subject, job.looked_at()
    views.requires_grad_()
    if not obstacle(subject):
        shares = DeepLift(_Weighted(job, with_relu_pooling(subject))).attribute(views[0])
        return Attribution(paste(subject, shares.sum(1), regions))
    rules, grey = Rescale(), torch.zeros_like(views, requires_grad=True)
    with rules:
        reference = subject.encode(grey, exact=True).detach()
    with rules:
        features = subject.encode(views, exact=True)
    weights = multipliers(job, features.detach(), reference)
    return Attribution(_shares(job, views, regions, features, weights))


def _shares(job: Job, views: Tensor, regions: Tensor, features: Tensor, weights: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad(features, views, weights)
    return paste(job.subject, (views * gradient)[0].sum(1), regions)


def _lacks_a_rule(subject: Subject) -> str | None:
    if not ((cause := obstacle(subject)) and (operation := uncovered(subject))):
        return None
    also = "" if operation in cause else f", and also uses {operation}"
    return f"has no rules that fit {subject.record.recipe.backbone}, which {cause}{also}. Use shap."


def _budget(gradients: int) -> Callable[[float], Budget]:
    return lambda effort: Budget(forward=1, gradient=gradients, head=PATH_STEPS + 2)


METHODS = [
    Method("lrp", lrp, _budget(1), additive=True, refusal=_lacks_a_rule),
    Method("deeplift", deeplift, _budget(2), additive=True, refusal=_lacks_a_rule),
]
