"""CXPlain, SSR and SDR: a second network learns to draw the map from one pass's features.

One helper serves every photo's own prediction. Any other target gets a helper of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.audit.methods.base import Attribution, Job, Method, blend, blur, enlarge, scaled
from protolens.audit.methods.helpers import cached, load_images, training_photos
from protolens.audit.methods.mask_losses import Objective, Span, kept, total_variation
from protolens.audit.subject import Target
from protolens.schemas.audit import Budget

_SIDE, _WIDTH = 28, 16
_REGIONS, _CXPLAIN_STEPS, _CXPLAIN_BATCH = 4, 150, 16
_MASKER_BATCH, _AREA, _VARIATION = 4, 1.0, 2.0


class Mapper(nn.Module):
    """From the whole image and the backbone's map [N, C, s, s] of it to logits [N, 1, 28, 28]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.coarse = nn.Sequential(
            nn.GroupNorm(1, channels, affine=False), nn.Conv2d(channels, _WIDTH, 1), nn.GELU()
        )
        self.fine = nn.Sequential(
            nn.Conv2d(_WIDTH + 3, _WIDTH, 3, padding=1, padding_mode="replicate"),
            nn.GELU(),
            nn.Conv2d(_WIDTH, 1, 1),
        )

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        colours = 4 * (functional.adaptive_avg_pool2d(images, _SIDE) - 0.5)
        return self.fine(torch.cat([enlarge(self.coarse(features), _SIDE), colours], 1))


@dataclass(frozen=True)
class _Lessons:
    images: Tensor
    features: Tensor  # [N, C, s, s]
    targets: Target  # one for each image
    evidence: Tensor

    def targets_of(self, rows: Tensor | slice) -> Target:
        return Target(self.targets.kind, torch.as_tensor(self.targets.index)[rows])


def _lessons(job: Job) -> _Lessons:
    subject, target, label = job.subject, job.target, None
    if target.kind == "prototype":
        label = subject.record.prototypes[target.index].label
    elif not job.is_prediction:
        label = subject.record.labels[target.index]
    images = load_images(subject, training_photos(subject, _photos(job.effort), label))
    maps, indices, evidence = [], [], []
    for batch in images.split(subject.batch):
        features = subject.features(batch)
        index = subject.read_label(features)
        if not job.is_prediction:
            index = torch.full_like(index, int(target.index))
        maps.append(subject.as_maps(features)[:, -1].clone())
        indices.append(index)
        evidence.append(subject.read_evidence(features, Target(target.kind, index)))
    targets = Target(target.kind, torch.cat(indices))
    return _Lessons(images, torch.cat(maps), targets, torch.cat(evidence))


def _teach_cxplain(job: Job, mapper: Mapper) -> None:
    """w is proportional to max(0, loss without a region - loss with all); fitted by KL."""
    subject, lessons = job.subject, _lessons(job)
    holes = 1 - torch.eye(_REGIONS**2).view(-1, 1, _REGIONS, _REGIONS)
    holes = functional.interpolate(holes.to(subject.device), subject.size)
    without = [
        subject.evidence(blend(image, holes, subject.grey), lessons.targets_of(slice(row, row + 1)))
        for row, image in enumerate(lessons.images)
    ]
    harm = (lessons.evidence[:, None] - torch.stack(without)).clamp(min=0) + 1e-9
    wanted = harm / harm.sum(1, keepdim=True)
    thumbnails = functional.adaptive_avg_pool2d(lessons.images, _SIDE)

    def loss(rows: Tensor) -> Tensor:
        logits = mapper(functional.dropout(lessons.features[rows], 0.2), thumbnails[rows])
        shares = logits.flatten(1).softmax(1).view_as(logits)
        regions = functional.avg_pool2d(shares, _SIDE // _REGIONS, divisor_override=1).flatten(1)
        return functional.kl_div((regions + 1e-12).log(), wanted[rows], reduction="batchmean")

    _fit(mapper, loss, len(wanted), _CXPLAIN_STEPS, _CXPLAIN_BATCH)


def _teach_masker(objective: Objective, job: Job, mapper: Mapper) -> None:
    subject, lessons = job.subject, _lessons(job)
    blurred = blur(lessons.images)
    hidden = [
        subject.evidence(blurred[rows], lessons.targets_of(rows))
        for rows in torch.arange(len(blurred), device=subject.device).split(subject.batch)
    ]
    span = Span.between(lessons.evidence, torch.cat(hidden))

    def loss(rows: Tensor) -> Tensor:
        region = mapper(lessons.features[rows], lessons.images[rows]).sigmoid()
        masks = kept(enlarge(region, subject.size), objective)
        images = blend(lessons.images[rows], masks, blurred[rows])
        evidence = subject.evidence(images, lessons.targets_of(rows))
        penalty = _AREA * region.mean() + _VARIATION * total_variation(region, 2)
        return Span(span.whole[rows], span.fall[rows]).loss(evidence, objective) + penalty

    _fit(mapper, loss, len(blurred), _masker_steps(job.effort), _MASKER_BATCH)


def _fit(
    mapper: Mapper, loss: Callable[[Tensor], Tensor], photos: int, steps: int, batch: int
) -> None:
    optimiser = torch.optim.AdamW(mapper.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps)
    batches = torch.stack([torch.randperm(photos)[:batch] for _ in range(steps)])
    for rows in batches.to(next(mapper.parameters()).device):
        optimiser.zero_grad()
        loss(rows).backward()
        nn.utils.clip_grad_norm_(mapper.parameters(), 1)
        optimiser.step()
        schedule.step()


def _method(
    name: str,
    teach: Callable[[Job, Mapper], None],
    squash: Callable[[Tensor], Tensor],
    training: Callable[[float], Budget],
) -> Method:
    def helper(job: Job) -> Mapper:
        subject = job.subject

        def train(mapper: Mapper) -> None:
            with subject.showing_progress(f"Training {name}", training(job.effort).total):
                teach(job, mapper)

        purpose = f"{name} {job.effort} {'prediction' if job.is_prediction else job.target}"
        return cached(subject, purpose, lambda: Mapper(subject.network.backbone.channels), train)

    def explain(job: Job) -> Attribution:
        logits = helper(job)(job.subject.as_maps(job.subject.features(job.image))[:, -1], job.image)
        return Attribution(squash(enlarge(logits, job.subject.size)[0, 0]))

    return Method(name, explain, lambda _: Budget(forward=1), prepare=helper, training=training)


def _photos(effort: float) -> int:
    return scaled(160, effort, least=16)


def _masker_steps(effort: float) -> int:
    return scaled(200, effort, least=10)


def _masker_budget(effort: float) -> Budget:
    return Budget(forward=2 * _photos(effort), gradient=_MASKER_BATCH * _masker_steps(effort))


METHODS = [
    _method(
        "cxplain",
        _teach_cxplain,
        lambda logits: (logits - logits.max()).exp(),
        lambda effort: Budget(forward=(1 + _REGIONS**2) * _photos(effort)),
    ),
    _method("ssr", partial(_teach_masker, "ssr"), torch.sigmoid, _masker_budget),
    _method("sdr", partial(_teach_masker, "sdr"), torch.sigmoid, _masker_budget),
]
