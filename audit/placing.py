"""From an image's views, and their matches, back to its canvas."""

import numpy as np
import torch
from torch import Tensor

from protolens.audit.overlays import resample
from protolens.audit.subject import Subject
from protolens.runtime.boxes import RIM, cell_box, percentile_box, seen_box
from protolens.runtime.explain.matches import paint
from protolens.schemas.reasoning import Box

# The lowest cosine, for a place that was not looked at.
_UNSEEN = -1.0


def paste(subject: Subject, maps: Tensor, regions: Tensor) -> Tensor:
    """The first views' maps [L, h, w], each over its place [R, 4], as one [S, S] of equal sum."""
    places, size = regions.tolist(), subject.size
    if subject.chooser is not None:
        # As a region does, the whole photo leaves out its rim.
        rim = round(size * RIM / (subject.view_size + 2 * RIM))
        places[-1] = rim, rim, size - rim, size - rim
    canvas = torch.zeros(size, size)
    for values, (x0, y0, x1, y1) in zip(maps.detach().cpu().numpy(), places, strict=False):
        canvas[y0:y1, x0:x1] += torch.from_numpy(resample(values, x1 - x0, y1 - y0, keep_sum=True))
    return canvas


def box_of(subject: Subject, cell: int, regions: Tensor, similarities: Tensor | None = None) -> Box:
    """The `box` of a match at `cell`, on the canvas. The paper's needs its `similarities` [U]."""
    size = subject.size
    if subject.grid.percentile_boxes and similarities is not None:
        return percentile_box(similarities.cpu().numpy(), size, size)
    if subject.chooser is None:
        return cell_box(cell, subject.grid, size, size)
    return seen_box(regions[cell].tolist(), size, size, size)


def heat_maps(subject: Subject, maps: Tensor, regions: Tensor) -> Tensor:
    """One image's similarities [U, P] as grids [P, side, side] that span it, on the CPU."""
    values = maps.T.cpu()
    if subject.chooser is None:
        return values.unflatten(1, (subject.grid.side, -1))
    shares = regions.cpu().numpy() / subject.size
    held = torch.stack([torch.from_numpy(paint(np.ones(1), each[None]) > 0) for each in shares])
    return values[..., None, None].clamp(min=_UNSEEN).where(held, _UNSEEN).amax(1)
