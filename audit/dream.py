"""Activation maximisation with Yosinski's regularisers: the picture that a target likes best."""

import torch
from PIL import Image
from torch import Tensor

from protolens.audit.methods.base import blur, scaled, seeded
from protolens.audit.subject import Subject, Target, as_image
from protolens.audit.targets import describe
from protolens.runtime.images import resize
from protolens.schemas.audit import Dream, Settings

RECORD, PICTURE = "dream.json", "dream.png"
_STEPS, _RATE, _DECAY = 240, 0.025, 0.01
_BLUR_EVERY, _BLUR_PIXELS = 4, 0.8
_SMALL_NORM, _SMALL_CONTRIBUTION = 0.05, 0.05


def dream(subject: Subject, target: Target, settings: Settings) -> tuple[Image.Image, Dream]:
    """x <- reg(x + eta g), for x as the difference from grey. The picture is one region."""

    def score_of(picture: Tensor) -> Tensor:
        return subject.read_score(subject.encode(subject.as_views(picture)), target, looks=1)

    steps = scaled(_STEPS, settings.effort, least=8)
    subject.calls.clear()
    with seeded(settings.seed, subject.device), subject.showing_progress("Dreaming", steps + 2):
        x = 0.03 * torch.randn(1, 3, subject.view_size, subject.view_size).to(subject.device)
        start = score_of(subject.grey + x)
        for step in range(steps):
            # Small shifts keep the picture from fitting itself to the grid of cells.
            shift = torch.randint(-4, 5, (2,)).tolist()
            score = score_of(subject.grey + x.requires_grad_().roll(shift, (2, 3)))
            (gradient,) = torch.autograd.grad(score.sum(), x)
            x = x.detach() + _RATE * gradient / gradient.std().clamp(min=1e-30)
            x = regularise(x, gradient, blurred=step % _BLUR_EVERY == 0)
            x = (subject.grey + x).clamp(0, 1) - subject.grey
        pixels = ((subject.grey + x) * 255).round()
        end = score_of(pixels / 255)
    picture = Image.fromarray(pixels[0].permute(1, 2, 0).byte().cpu().numpy())
    return picture, Dream(
        target=describe(subject, target),
        start_score=float(start),
        score=float(end),
        predicted=subject.record.labels[subject.predict(as_image(resize(picture, subject.size)))],
        passes=subject.passes(),
    )


def regularise(x: Tensor, gradient: Tensor, blurred: bool) -> Tensor:
    """L2 decay, a blur, and zero for the pixels of least norm or least |x g|."""
    x = (1 - _DECAY) * x
    if blurred:
        x = blur(x, _BLUR_PIXELS / x.shape[-1])
    norm, contribution = x.square().sum(1), (x * gradient).sum(1).abs()
    small = norm < _quantile(norm, _SMALL_NORM)
    return x * ~(small | (contribution < _quantile(contribution, _SMALL_CONTRIBUTION)))


def _quantile(values: Tensor, share: float) -> Tensor:
    return values.flatten().kthvalue(round(share * values.numel())).values
