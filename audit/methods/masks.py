"""Meaningful perturbation and FIDO: a coarse mask, optimised for one image."""

import torch
from torch.distributions import RelaxedBernoulli
from torch.nn import functional

from protolens.audit.methods.base import Attribution, Job, Method, blend, blur, enlarge, scaled
from protolens.audit.methods.inpainter import inpainter
from protolens.audit.methods.mask_losses import Span, kept, step_size, total_variation
from protolens.schemas.audit import Budget

_MASK_SIDE, _MASK_AREA, _MASK_VARIATION = 28, 2.0, 5.0
_FIDO_SIDE, _FIDO_AREA, _FIDO_VARIATION = 14, 1.0, 1.0
_FIDO_DRAWS, _FIDO_TEMPERATURE = 2, 0.1


def meaningful_perturbation(job: Job) -> Attribution:
    """1 - m: how much of each place must go to destroy the evidence."""
    subject, steps = job.subject, _mask_steps(job.effort)
    reference = {
        "blur": blur(job.image),
        "constant": subject.grey,
        "noise": (subject.grey + subject.spread * torch.randn(job.image.shape)).clamp(0, 1),
    }[job.settings.fill]
    span = Span.measure(subject, job.image, reference, job.target)
    region = torch.full((1, 1, _MASK_SIDE, _MASK_SIDE), 0.5, requires_grad=True)
    optimiser = torch.optim.Adam([region], step_size(steps, reach=3))
    reach = max(subject.size // 56, 1)
    for _ in range(steps):
        # A mask that must work when shifted cannot rely on artefacts.
        x, y = torch.randint(2 * reach + 1, (2,)).tolist()
        padded = functional.pad(enlarge(region, subject.size), [reach] * 4, "replicate")
        shifted = padded[..., y : y + subject.size, x : x + subject.size]
        evidence = subject.evidence(blend(job.image, 1 - shifted, reference), job.target)
        penalty = _MASK_AREA * region.mean() + _MASK_VARIATION * total_variation(region, 3)
        optimiser.zero_grad()
        (span.loss(evidence, "sdr") + penalty).backward()
        optimiser.step()
        region.data.clamp_(0, 1)
    return Attribution(enlarge(region, subject.size)[0, 0])


def fido(job: Job) -> Attribution:
    """Each place's chance of belonging to the region, when what is dropped gets inpainted."""
    subject, steps, objective = job.subject, _fido_steps(job.effort), job.settings.objective
    fill = inpainter(job)
    nothing = torch.zeros(1, 1, subject.size, subject.size)
    span = Span.measure(subject, job.image, fill(job.image, nothing), job.target)
    logits = torch.zeros(1, _FIDO_SIDE, _FIDO_SIDE, requires_grad=True)
    optimiser = torch.optim.Adam([logits], step_size(steps, reach=8))
    for _ in range(steps):
        draws = RelaxedBernoulli(torch.tensor(_FIDO_TEMPERATURE), logits=logits).rsample(
            torch.Size([_FIDO_DRAWS])
        )
        masks = kept(enlarge(draws, subject.size), objective)
        images = blend(job.image, masks, fill(job.image, masks.detach()))
        chances = logits.sigmoid()
        penalty = _FIDO_AREA * chances.mean() + _FIDO_VARIATION * total_variation(chances, 2)
        optimiser.zero_grad()
        (span.loss(subject.evidence(images, job.target), objective) + penalty).backward()
        optimiser.step()
    return Attribution(enlarge(logits.sigmoid()[None], subject.size)[0, 0])


def _mask_steps(effort: float) -> int:
    return scaled(120, effort, least=8)


def _fido_steps(effort: float) -> int:
    return scaled(100, effort, least=8)


METHODS = [
    Method(
        "meaningful-perturbation",
        meaningful_perturbation,
        lambda effort: Budget(forward=2, gradient=_mask_steps(effort)),
    ),
    Method(
        "fido",
        fido,
        lambda effort: Budget(forward=2, gradient=_FIDO_DRAWS * _fido_steps(effort)),
        prepare=inpainter,
    ),
]
