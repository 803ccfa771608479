"""What the mask methods minimise. The score's part is scaled to 0..1, to suit any model."""

from dataclasses import dataclass
from typing import Literal, Self

from torch import Tensor

from protolens.audit.subject import Subject, Target

# The smallest sufficient region, or the smallest destroying one.
Objective = Literal["ssr", "sdr"]


@dataclass(frozen=True)
class Span:
    """The target's evidence [N] on whole images, and how far it falls once all is hidden."""

    whole: Tensor
    fall: Tensor

    @classmethod
    def between(cls, whole: Tensor, hidden: Tensor) -> Self:
        return cls(whole, (whole - hidden).abs().maximum(0.05 * whole.abs() + 1e-6))

    @classmethod
    def measure(cls, subject: Subject, images: Tensor, references: Tensor, target: Target) -> Self:
        return cls.between(*(subject.evidence(each, target) for each in (images, references)))

    def loss(self, evidence: Tensor, objective: Objective) -> Tensor:
        """The share of evidence [..., N] that is lost (ssr) or left (sdr), but not under 0."""
        lost = (self.whole - evidence) / self.fall
        return (lost if objective == "ssr" else 1 - lost).clamp(min=0).mean()


def kept(region: Tensor, objective: Objective) -> Tensor:
    """The mask m that shows only the region, or all but it."""
    return region if objective == "ssr" else 1 - region


def total_variation(masks: Tensor, power: float) -> Tensor:
    """The mean of |grad m|^power, for masks [..., h, w]."""
    return masks.diff(dim=-1).abs().pow(power).mean() + masks.diff(dim=-2).abs().pow(power).mean()


def step_size(steps: int, reach: float) -> float:
    """Adam's rate that lets a value travel `reach` in the steps that there are."""
    return max(reach / steps, 0.05)
