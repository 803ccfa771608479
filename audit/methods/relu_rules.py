"""The rules by which LRP and DeepLIFT cross a ReLU network."""

import copy
import functools

from torch import Tensor, fx, nn
from torch.nn import functional

from protolens.audit.methods.rectified import calls, rectified, replace
from protolens.audit.subject import Subject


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


def with_z_plus(subject: Subject) -> nn.Module:
    return _rewritten(rectified(subject), nn.Conv2d, PositiveShares)


def with_relu_pooling(subject: Subject) -> nn.Module:
    return _rewritten(rectified(subject), nn.MaxPool2d, MaxByReLU)


@functools.lru_cache(maxsize=4)
def _rewritten(graph: fx.GraphModule, old: type[nn.Module], new: type[nn.Module]) -> nn.Module:
    graph = copy.deepcopy(graph)
    for node, module in calls(graph, old):
        replace(graph, node, new(module))
    graph.delete_all_unused_submodules()
    graph.recompile()
    return graph
