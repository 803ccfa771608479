"""The one interface of all methods: a job goes in, and a map comes out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from protolens.audit.subject import Subject, Target
from protolens.schemas.audit import Budget, Settings


@dataclass(frozen=True)
class Job:
    subject: Subject
    image: Tensor  # [1, 3, H, W], on the subject's device
    target: Target
    predicted: int
    settings: Settings = field(default_factory=Settings)

    @property
    def is_prediction(self) -> bool:
        return self.target.kind == "class" and int(self.target.index) == self.predicted

    @property
    def effort(self) -> float:
        return self.settings.effort

    def score(self, images: Tensor) -> Tensor:
        return self.subject.score(images, self.target)

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.settings.seed)

    def looked_at(self) -> tuple[Tensor, Tensor]:
        """The L views that the model takes [1, L, 3, s, s], and the corners of all [R, 4]."""
        subject, regions = self.subject, self.subject.regions(self.image)
        views = subject.views(self.image, regions)
        looks = int(subject.looks(subject.probe(self.image, regions)))
        return views[:, :looks].clone(), regions[0]


class Attribution(NamedTuple):
    map: Tensor  # [H, W]; higher means more important for the target
    findings: dict[str, float] = {}  # noqa: RUF012
    caution: str | None = None


@dataclass(frozen=True)
class Together:
    """A method of many small steps, which takes each step for several photos in one batch.

    Their jobs differ only in the image, the target's index and the seed.
    """

    maps: Callable[[Sequence[Job]], Tensor]  # [N, H, W]


def stacked(jobs: Sequence[Job]) -> tuple[Tensor, Target]:
    """The images [N, 3, H, W], and a target for each."""
    indices = torch.tensor([int(job.target.index) for job in jobs], device=jobs[0].subject.device)
    return torch.cat([job.image for job in jobs]), Target(jobs[0].target.kind, indices)


@dataclass(frozen=True)
class Method:
    name: str
    explain: Callable[[Job], Attribution] | Together
    budget: Callable[[float], Budget]  # for one image, at an effort
    additive: bool = False  # whether the map's sum means something
    refusal: Callable[[Subject], str | None] = lambda subject: None  # why it would be unsound
    prepare: Callable[[Job], object] = lambda job: None  # the work that all images share
    training: Callable[[float], Budget] = lambda effort: Budget()  # the budget of `prepare`


def scaled(count: int, effort: float, least: int = 1) -> int:
    return max(round(count * effort), least)


def blend(image: Tensor, mask: Tensor, reference: Tensor) -> Tensor:
    """Phi = m x + (1 - m) r."""
    return torch.lerp(reference, image, mask)


def enlarge(maps: Tensor, size: int) -> Tensor:
    """[N, C, h, w] to [N, C, size, size]."""
    return functional.interpolate(maps, size, mode="bilinear")


def blur(images: Tensor, share: float = 10 / 224) -> Tensor:
    """A Gaussian blur whose deviation is `share` of the side, as two matrix products."""
    places = torch.arange(images.shape[-1], device=images.device) / images.shape[-1]
    weights = (-((places[:, None] - places) / share).square() / 2).clamp(min=-30).softmax(1)
    return weights @ images @ weights.T


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """captum draws from torch's global generator, so that is the one to fix, and to restore."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield
