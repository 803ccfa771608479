"""LRP, DeepLIFT and Grad-CAM: the score shared out among the features, and then the pixels."""

import copy
import functools

import torch
from captum.attr import DeepLift, LayerGradCam
from torch import Tensor, fx, nn
from torch.nn import functional

from protolens.audit.methods.base import Attribution, Job, Method, enlarge
from protolens.audit.methods.head_rules import PATH_STEPS, multipliers, score_at_fixed_lengths
from protolens.audit.methods.rectified import as_features, calls, rectified, replace
from protolens.audit.placing import paste
from protolens.schemas.audit import Budget


class PositiveShares(nn.Module):
    """A convolution whose input x gradient is the z+ rule: R_i = sum_j (a_i w_ij)+ R_j / z+_j.

    The output's value is unchanged. The bias gets no share, so nothing is lost to it.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer
        self.positive, self.negative = layer.weight.clamp(min=0), layer.weight.clamp(max=0)

    def forward(self, inputs: Tensor) -> Tensor:
        convolve, output = self.layer._conv_forward, self.layer(inputs.detach())
        if inputs.min() >= 0:
            shares = convolve(inputs, self.positive, None)
        else:
            shares = convolve(inputs.clamp(min=0), self.positive, None)
            shares = shares + convolve(inputs.clamp(max=0), self.negative, None)
        ratio = (output / shares.detach()).nan_to_num(0, 0, 0)
        return output + ratio * (shares - shares.detach())


class MaxByReLU(nn.Module):
    """Max pooling as max(a, b) = b + relu(a - b), first along rows and then along columns.

    captum's own rule for pooling loses part of the sum where windows overlap, as a ResNet's do.
    """

    def __init__(self, pool: nn.MaxPool2d) -> None:
        super().__init__()
        self.kernel, self.stride, self.padding = (
            (each, each) if isinstance(each, int) else each
            for each in (pool.kernel_size, pool.stride, pool.padding)
        )
        self.relus = nn.ModuleList(nn.ReLU() for _ in range(sum(self.kernel) - 2))

    def forward(self, inputs: Tensor) -> Tensor:
        rows, columns = self.padding
        best = functional.pad(inputs, (columns, columns, rows, rows), "replicate")
        relus = iter(self.relus)
        for axis, kernel, stride in zip((2, 3), self.kernel, self.stride, strict=True):
            best, *others = best.unfold(axis, kernel, stride).unbind(-1)
            for other in others:
                best = best + next(relus)(other - best)
        return best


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
    """Sums to the score less the head's bias, which is its score for features of zero."""
    inputs, regions = _views(job)
    job.subject.count("forward", 1)
    job.subject.count("gradient", 1)
    features = as_features(_with_z_plus(job)(inputs))
    weights = multipliers(job, features.detach(), torch.zeros_like(features))
    (gradient,) = torch.autograd.grad(features, inputs, weights)
    return Attribution(paste(job.subject, (inputs * gradient).sum(1), regions))


def deeplift(job: Job) -> Attribution:
    """Sums to f(x) - f(grey), as all regions of a grey image are the same."""
    inputs, regions = _views(job)
    shares = DeepLift(_Weighted(job, _with_relu_pooling(job))).attribute(inputs)
    return Attribution(paste(job.subject, shares.sum(1), regions))


def cam(job: Job) -> Attribution:
    """Grad-CAM on the backbone's last map of each view."""
    subject, layer, regions = job.subject, nn.Identity(), job.subject.regions(job.image)

    def score(maps: Tensor) -> Tensor:
        subject.count("head", 1)
        return score_at_fixed_lengths(job, as_features(layer(maps)).to(subject.device))

    maps = subject.as_maps(subject.features(job.image, regions=regions))[0].requires_grad_()
    weighted = LayerGradCam(score, layer).attribute(maps, relu_attributions=True)
    return Attribution(paste(subject, enlarge(weighted, subject.view_size)[:, 0], regions[0]))


def _views(job: Job) -> tuple[Tensor, Tensor]:
    """The image's views, ready for a gradient, and their corners [R, 4]."""
    regions = job.subject.regions(job.image)
    return job.subject.views(job.image, regions).clone().requires_grad_(), regions[0]


@functools.lru_cache(maxsize=4)
def _rewritten(graph: fx.GraphModule, old: type[nn.Module], new: type[nn.Module]) -> nn.Module:
    graph = copy.deepcopy(graph)
    for node, module in calls(graph, old):
        replace(graph, node, new(module))
    graph.delete_all_unused_submodules()
    graph.recompile()
    return graph


def _with_z_plus(job: Job) -> nn.Module:
    return _rewritten(rectified(job.subject), nn.Conv2d, PositiveShares)


def _with_relu_pooling(job: Job) -> nn.Module:
    return _rewritten(rectified(job.subject), nn.MaxPool2d, MaxByReLU)


METHODS = [
    Method(
        "lrp",
        lrp,
        lambda _: Budget(forward=1, gradient=1, head=PATH_STEPS + 2),
        additive=True,
        relu_only=True,
        prepare=_with_z_plus,
    ),
    Method(
        "deeplift",
        deeplift,
        lambda _: Budget(gradient=2, head=PATH_STEPS + 2),
        additive=True,
        relu_only=True,
        prepare=_with_relu_pooling,
    ),
    Method("cam", cam, lambda _: Budget(forward=1, head=1)),
]
