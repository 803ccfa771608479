"""Which patches show what was banned.

The backbone is the judge, not the add-on: that one has learned to see a whole class as alike,
and changes with every revision.
"""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from protolens.schemas.reasoning import Prototype
from protolens.training.loop.lesson import Lesson
from protolens.training.models.addons import unit

# Least `likeness` at which two regions, or two cells of whole photos, show the same thing.
_REGIONS_ALIKE, _CELLS_ALIKE = 0.35, 0.7
# From here on a region can still have the thing at its edge.
_HINT = 0.15
_PHOTOS_FOR_MEAN = 256


class LookAlikes:
    def __init__(self, lesson: Lesson, banned: Sequence[Prototype]) -> None:
        ordered = sorted(lesson.training, key=lambda entry: entry.hash)

        @cache
        def mean(label: str | None) -> Tensor:
            sample = [each for each in ordered if label in (None, each.label)][:_PHOTOS_FOR_MEAN]
            return torch.cat([each.cells.mean(1) for each in lesson.store.stream(sample)]).mean(0)

        self.alike = _REGIONS_ALIKE if lesson.sight.chooser else _CELLS_ALIKE
        # What a replacement should stay under, and failing that, what it must.
        self.limits = [_HINT, self.alike] if lesson.sight.chooser else [self.alike]
        self._banned = [(_features(lesson, each), mean(None), mean(each.label)) for each in banned]

    def likeness(self, cells: Tensor) -> Tensor:
        """Of cells [..., C] to the closest banned patch.

        It is the lesser of two cosines: about the mean of all photos, and about that of the banned
        patch's class. By the first alone, the large regions of one class are all alike.
        """
        best = torch.full_like(cells[..., 0], -1)
        for patch, *centres in self._banned:
            cosines = (unit(cells - centre) @ unit(patch - centre) for centre in centres)
            best = best.maximum(torch.minimum(*cosines))
        return best

    def among(self, cells: Tensor) -> Tensor:
        return self.likeness(cells) >= self.alike


def _features(lesson: Lesson, patch: Prototype) -> Tensor:
    """[C]. A region is read again, since the chooser may have turned away from it."""
    entry, sight = next(e for e in lesson.training if e.hash == patch.source), lesson.sight
    if sight.chooser is None or patch.corners is None:
        return lesson.store.load([entry]).cells[0, patch.cell]
    device = lesson.store.device
    canvas = torch.tensor(lesson.photos.decode(entry, sight.size).pixels[None], device=device)
    crop = sight.chooser.windows.cut(canvas, torch.tensor([[patch.corners]], device=device))
    return sight.backbone.each_alone(crop)[0, 0]
