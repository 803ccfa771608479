"""Meaningful perturbation and FIDO: a coarse mask, optimised for each image.

Each image's draws come from its own seed before the first step, and its loss is its own, so its
mask does not depend on the others in the batch.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from protolens.audit.methods.base import (
    Job,
    Method,
    Together,
    blend,
    blur,
    enlarge,
    scaled,
    stacked,
)
from protolens.audit.methods.inpainter import inpainter
from protolens.audit.methods.mask_losses import Span, kept, step_size, total_variation
from protolens.audit.subject import Target
from protolens.schemas.audit import Budget

_MASK_SIDE, _MASK_AREA, _MASK_VARIATION = 28, 2.0, 5.0
_FIDO_SIDE, _FIDO_AREA, _FIDO_VARIATION = 14, 1.0, 1.0
_FIDO_DRAWS, _FIDO_TEMPERATURE = 2, 0.1


def meaningful_perturbation(jobs: Sequence[Job]) -> Tensor:
    """1 - m: how much of each place must go to destroy the evidence."""
    subject, steps, (images, target) = jobs[0].subject, _mask_steps(jobs[0].effort), stacked(jobs)
    references, size = torch.cat([_reference(job) for job in jobs]), subject.size
    span = Span.measure(subject, images, references, target)
    region = images.new_full((len(jobs), 1, _MASK_SIDE, _MASK_SIDE), 0.5, requires_grad=True)
    optimiser = torch.optim.Adam([region], step_size(steps, reach=3))
    # A mask that must work when shifted cannot rely on artefacts.
    reach = max(size // 56, 1)
    shifts = [torch.randint(-reach, reach + 1, (steps, 2), generator=j.generator()) for j in jobs]
    places = (torch.arange(size) + torch.stack(shifts, 2)[..., None, None]).clamp(0, size - 1)
    identity = torch.eye(_MASK_SIDE, device=subject.device)[None]
    stretch = functional.interpolate(identity, size, mode="linear")[0].T  # [size, 28]
    for rows, columns in places.to(subject.device):
        shifted = stretch[rows] @ region @ stretch[columns].mT
        evidence = subject.evidence(blend(images, 1 - shifted, references), target)
        penalty = _MASK_AREA * region.mean() + _MASK_VARIATION * total_variation(region, 3)
        optimiser.zero_grad()
        (len(jobs) * (span.loss(evidence, "sdr") + penalty)).backward()
        optimiser.step()
        region.data.clamp_(0, 1)
    return enlarge(region, size)[:, 0]


def fido(jobs: Sequence[Job]) -> Tensor:
    """Each place's chance of belonging to the region, when what is dropped gets inpainted."""
    subject, steps, (images, target) = jobs[0].subject, _fido_steps(jobs[0].effort), stacked(jobs)
    fill, objective = inpainter(jobs[0]), jobs[0].settings.objective
    span = Span.measure(subject, images, fill(images, torch.zeros_like(images[:, :1])), target)
    logits = images.new_zeros((len(jobs), 1, _FIDO_SIDE, _FIDO_SIDE), requires_grad=True)
    optimiser = torch.optim.Adam([logits], step_size(steps, reach=8))
    shape = steps, _FIDO_DRAWS, 1, _FIDO_SIDE, _FIDO_SIDE
    uniform = torch.stack([torch.rand(shape, generator=job.generator()) for job in jobs], 2)
    images = images.repeat(_FIDO_DRAWS, 1, 1, 1)
    target = Target(target.kind, torch.as_tensor(target.index).repeat(_FIDO_DRAWS))
    for noise in uniform.logit(1e-6).to(subject.device):
        # The Concrete relaxation of Bernoulli draws.
        draws = ((logits + noise) / _FIDO_TEMPERATURE).sigmoid().flatten(0, 1)
        masks = kept(enlarge(draws, subject.size), objective)
        evidence = subject.evidence(blend(images, masks, fill(images, masks.detach())), target)
        chances = logits.sigmoid()
        penalty = _FIDO_AREA * chances.mean() + _FIDO_VARIATION * total_variation(chances, 2)
        optimiser.zero_grad()
        (len(jobs) * (span.loss(evidence.view(_FIDO_DRAWS, -1), objective) + penalty)).backward()
        optimiser.step()
    return enlarge(logits.sigmoid(), subject.size)[:, 0]


def _reference(job: Job) -> Tensor:
    subject, fill = job.subject, job.settings.fill
    if fill == "noise":
        noise = torch.randn(job.image.shape, generator=job.generator()).to(subject.device)
        return (subject.grey + subject.spread * noise).clamp(0, 1)
    return blur(job.image) if fill == "blur" else subject.grey.expand_as(job.image)


def _mask_steps(effort: float) -> int:
    return scaled(120, effort, least=8)


def _fido_steps(effort: float) -> int:
    return scaled(100, effort, least=8)


METHODS = [
    Method(
        "meaningful-perturbation",
        Together(meaningful_perturbation),
        lambda effort: Budget(forward=2, gradient=_mask_steps(effort)),
    ),
    Method(
        "fido",
        Together(fido),
        lambda effort: Budget(forward=2, gradient=_FIDO_DRAWS * _fido_steps(effort)),
        prepare=inpainter,
    ),
]
