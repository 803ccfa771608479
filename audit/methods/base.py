"""The one interface of all methods: a job goes in, and a map comes out."""

from collections.abc import Callable, Iterator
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
    image: Tensor  # [1, 3, H, W]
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


class Attribution(NamedTuple):
    map: Tensor  # [H, W]; higher means more important for the target
    findings: dict[str, float] = {}  # noqa: RUF012
    caution: str | None = None


@dataclass(frozen=True)
class Method:
    name: str
    explain: Callable[[Job], Attribution]
    budget: Callable[[float], Budget]  # for one image, at an effort
    additive: bool = False  # whether the map's sum means something
    relu_only: bool = False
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
    places = torch.arange(images.shape[-1]) / images.shape[-1]
    weights = (-((places[:, None] - places) / share).square() / 2).clamp(min=-30).softmax(1)
    return weights @ images @ weights.T


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """captum draws from torch's global generator, so that is the one to fix, and to restore."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
