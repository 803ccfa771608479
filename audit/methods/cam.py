"""Grad-CAM: a layer's channels, each weighted by the score's mean gradient there."""

import torch
from torch import Tensor, nn

from protolens.audit.methods.base import Attribution, Job, Method, enlarge
from protolens.audit.methods.head_rules import score_at_fixed_lengths
from protolens.audit.placing import paste
from protolens.audit.subject import Subject
from protolens.schemas.audit import Budget


def grad_cam(cells: Tensor, gradient: Tensor) -> Tensor:
    """[L, U, C] to [L, U]."""
    return (cells * gradient.mean(1, keepdim=True)).sum(2).relu()


def cam(job: Job) -> Attribution:
    """On the last map of each view or, in a transformer, on the tokens that enter its last block.

    A transformer's last cells come too late: its class token no longer depends on them.
    """
    subject, (views, regions) = job.subject, job.looked_at()
    if (block := _last_block(subject)) is None:
        features = layer = subject.encode(views, exact=True).requires_grad_()
    else:
        seen: list[Tensor] = []
        with block.register_forward_pre_hook(
            lambda _, given: seen.append(given[0].requires_grad_())
        ):
            features, layer = subject.encode(views, exact=True), seen[-1]
    subject.count("head", 1)
    (gradient,) = torch.autograd.grad(score_at_fixed_lengths(job, features), layer)
    side, count = subject.grid.side, views.shape[1]
    # Class and register tokens come before the cells.
    cells = (each.reshape(count, -1, each.shape[-1])[:, -(side**2) :] for each in (layer, gradient))
    maps = grad_cam(*cells).view(count, 1, side, side)
    return Attribution(paste(subject, enlarge(maps, subject.view_size)[:, 0], regions))


def _last_block(subject: Subject) -> nn.Module | None:
    blocks = [each for each in subject.network.backbone.modules() if hasattr(each, "attn")]
    # Before other normalisations, such as timm's `LayerNorm2d`, the channels come first.
    reads_tokens = blocks and type(getattr(blocks[-1], "norm1", None)).__name__ == "LayerNorm"
    return blocks[-1] if reads_tokens else None


METHODS = [Method("cam", cam, lambda _: Budget(forward=2, head=1))]
