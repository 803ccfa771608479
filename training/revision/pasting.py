"""Photos of other classes with a mark pasted in, which show a model what to ignore.

Where a whole class bears the mark, no cached feature tells the two apart. The same photo with and
without the mark does.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from protolens.runtime.parallel import progress
from protolens.training.features.backbone import average_window
from protolens.training.features.chooser import Chooser
from protolens.training.features.scatter import whitening
from protolens.training.features.sight import Sight
from protolens.training.loop.device import mixed_precision
from protolens.training.loop.lesson import Lesson
from protolens.training.models.addons import Whitened
from protolens.training.revision.marks import Mark

# Pairs of photos that teach the chooser, and those that go through the whole backbone.
_LEAST_GLANCES, _MOST_GLANCES, _PAIRS = 300, 1500, 96
_HIDDEN_AXES, _SHRINKAGE = 8, 0.5


class _Pair(NamedTuple):
    pixels: Tensor  # [2, S, S, 3]: as it is, and with the mark
    area: Tensor  # [S, S]


def _pairs(lesson: Lesson, mark: Mark, count: int) -> Iterator[_Pair]:
    """Every other one has the mark at its usual place, and the rest anywhere."""
    size, device = lesson.sight.size, lesson.sight.backbone.mean.device
    hosts = [each for each in lesson.training if each.label != mark.entry.label]
    hosts.sort(key=lambda entry: entry.hash)
    donors = [torch.tensor(lesson.photos.decode(each, size).pixels) for each in mark.examples]
    usual = functional.interpolate(mark.area[None, None].byte(), size, mode="nearest-exact")[0, 0]
    first, last = (each.tolist() for each in usual.nonzero().aminmax(dim=0))
    lesson.fitter.seed("pasting")
    for number, host in enumerate(itertools.islice(itertools.cycle(hosts), count)):
        anywhere = [int(torch.randint(-a, size - b, ())) for a, b in zip(first, last, strict=True)]
        shift = anywhere if (number + number // len(hosts)) % 2 else [0, 0]
        donor, area = (each.roll(shift, (0, 1)) for each in (donors[number % len(donors)], usual))
        own = torch.tensor(lesson.photos.decode(host, size).pixels)
        pixels = torch.stack([own, donor.where(area[..., None] > 0, own)])
        yield _Pair(pixels.to(device), area.float().to(device))


@torch.no_grad()
def turn_away(chooser: Chooser, lesson: Lesson, marks: Sequence[Mark]) -> None:
    """Teach it to choose as it does without the marks, and to find nothing where one lies."""
    count = min(max(len(lesson.training), _LEAST_GLANCES), _MOST_GLANCES)
    pairs = (pair for mark in marks for pair in _pairs(lesson, mark, -(-count // len(marks))))
    glances, targets = [], []
    for pixels, area in progress(pairs, "Glancing", count):
        interest = chooser.interest_in(cells := chooser.glance_at(pixels))[0]
        covered = functional.adaptive_max_pool2d(area[None], chooser.glance.side).flatten()
        glances.append(cells.cpu().bfloat16())
        targets += [interest.cpu(), (interest * (1 - covered)).cpu()]
    chooser.fit(torch.cat(glances), torch.stack(targets))


def _encode(sight: Sight, pair: _Pair) -> Tensor:
    """[2, U, C]: all cells, or else the whole photo and one window that holds some of the mark."""
    if sight.chooser is None:
        return average_window(sight.backbone(pair.pixels)[0].float(), sight.grid)
    windows = sight.chooser.windows
    held = torch.stack([pair.area[y0:y1, x0:x1].sum() for x0, y0, x1, y1 in windows.corners[:-1]])
    corners = windows.corners[(held.cpu() + 1e-6).multinomial(1)].expand(2, 1, 4)
    crops = [windows.cut(pair.pixels, corners), windows.whole(pair.pixels)[:, None]]
    return sight.backbone.each_alone(torch.cat(crops, 1)).float()


@torch.no_grad()
def moments(lesson: Lesson, mark: Mark) -> tuple[Tensor, Tensor]:
    """Second moments [C, C]: of features without the mark, and of the shift that it causes."""
    own = shifts = torch.zeros(())
    for pair in progress(_pairs(lesson, mark, _PAIRS), "Pasting", _PAIRS):
        with mixed_precision(pair.pixels.device):
            cells = _encode(lesson.sight, pair)
        plain, shift = cells[0], cells[1] - cells[0]
        own, shifts = own + (plain.T @ plain).cpu(), shifts + (shift.T @ shift).cpu()
    return own, shifts


def eraser(moments: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """[C, C]: the projection that drops the axes along which marks move features the most.

    It is orthogonal for whitened features, so that it changes those without a mark the least.
    """
    whiten = whitening(torch.stack([own for own, _ in moments]).mean(0), _SHRINKAGE).double()
    each = (torch.linalg.eigh(whiten @ shifts.double() @ whiten)[1] for _, shifts in moments)
    axes = torch.linalg.qr(torch.cat([found[:, -_HIDDEN_AXES:] for found in each], 1)).Q
    return (torch.eye(len(whiten)) - whiten @ axes @ axes.T @ whiten.inverse()).float()


class _Erased(nn.Module):
    def __init__(self, eraser: Tensor) -> None:
        super().__init__()
        self.eraser = eraser

    def forward(self, weight: Tensor) -> Tensor:
        return weight @ self.eraser.T


@contextmanager
def blinded(addon: nn.Module, eraser: Tensor) -> Iterator[None]:
    """The add-on sees features through `eraser`, for good, whatever it learns meanwhile."""
    if isinstance(addon, Whitened):
        addon.whiten.copy_(eraser @ addon.whiten)
        yield
        return
    first = next(addon.children())
    parametrize.register_parametrization(first, "weight", _Erased(eraser))
    yield
    parametrize.remove_parametrizations(first, "weight")
