"""A ReLU backbone rewritten for rule-based methods, or the reason why it cannot be.

The graph is traced, so every operation is seen, also those that are no module. Only what the
rules cover is allowed. Batch normalisation is folded in, and each ReLU is a module of its own.
"""

import copy
import operator
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

from protolens.audit.subject import Subject
from protolens.training.features.backbone import Backbone, smooth

_MODULES = (nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d, nn.Identity, nn.Dropout)
_RELUS = (torch.relu, torch.relu_, functional.relu)
_SUMS = (operator.add, operator.iadd, torch.add)
_known: WeakKeyDictionary[Subject, fx.GraphModule | str] = WeakKeyDictionary()


# It is linear, so it needs no rule, and is traced as one step.
fx.wrap("smooth")


class _Features(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.model, self._smoothing = copy.deepcopy(backbone.model), backbone.smoothing

    def forward(self, inputs: Tensor) -> Tensor:
        return self.model.forward_features(smooth(inputs) if self._smoothing else inputs)


def obstacle(subject: Subject) -> str | None:
    found = _rectify_once(subject)
    return found if isinstance(found, str) else None


def rectified(subject: Subject) -> fx.GraphModule:
    """From normalised inputs to the map [N, C, s, s]. It is shared: copy it before a change."""
    found = _rectify_once(subject)
    assert not isinstance(found, str), found
    return found


def as_features(maps: Tensor, images: int = 1) -> Tensor:
    """The maps [images x R, C, s, s] of views to their features [images, R, U, C]."""
    return maps.float().flatten(2).mT.unflatten(0, (images, -1))


def calls(graph: fx.GraphModule, kind: type[nn.Module]) -> Iterator[tuple[fx.Node, Any]]:
    for node in list(graph.graph.nodes):
        if node.op == "call_module" and type(module := graph.get_submodule(node.target)) is kind:
            yield node, module


def replace(graph: fx.GraphModule, node: fx.Node, module: nn.Module) -> None:
    """Call `module` in place of a node with one input. `recompile` the graph afterwards."""
    name = f"{node.name}_{type(module).__name__}"
    graph.add_submodule(name, module)
    node.op, node.target, node.args, node.kwargs = "call_module", name, node.args[:1], {}


def _rectify_once(subject: Subject) -> fx.GraphModule | str:
    if subject not in _known:
        _known[subject] = _rectify(subject.network.backbone)
    return _known[subject]


def _rectify(backbone: Backbone) -> fx.GraphModule | str:
    if any(isinstance(each, nn.LayerNorm | nn.GELU) for each in backbone.modules()):
        return "has layer normalisation or GELU, as transformers do"
    try:
        graph: Any = fuse(_Features(backbone).eval(), inplace=True)
    except Exception:  # Tracing fails with many types.
        return "cannot be traced to check that"
    uncovered = []
    for node in graph.graph.nodes:
        module = graph.get_submodule(node.target) if node.op == "call_module" else None
        if type(module) is nn.ReLU or node.target in _RELUS:
            replace(graph, node, nn.ReLU())
        elif not (node.op in ("placeholder", "output") or _is_covered(node, module)):
            name = type(module).__name__ if module else getattr(node.target, "__name__", None)
            uncovered.append(name or str(node.target))
    if uncovered:
        layers = [name for name in uncovered if hasattr(functional, name) or hasattr(nn, name)]
        return f"uses {(layers or uncovered)[0]}"
    graph.delete_all_unused_submodules()
    graph.recompile()
    return graph.requires_grad_(False)


def _is_covered(node: fx.Node, module: nn.Module | None) -> bool:
    if isinstance(module, nn.MaxPool2d):
        return not module.ceil_mode and module.dilation == 1
    return type(module) in _MODULES or node.target in (*_SUMS, torch.cat, smooth)
