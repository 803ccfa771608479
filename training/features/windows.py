"""Where a region may lie, which windows cover the most, and cutting them out.

The photo is resized whole to a square *canvas*, on which a window has the size of a region.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.runtime.boxes import RIM

_STEPS_PER_SIDE = 4
# Two windows share at most this much of their area, and what one covers counts less for the next.
_MOST_SHARED, _COVERED = 0.55, 0.7


class Windows(nn.Module):
    """W windows whose side is the share `side` of the photo's, over a map of G cells."""

    corners: Tensor  # [W + 1, 4]: x0, y0, x1, y1 of the pixels that are read; the whole photo last
    cover: Tensor  # [W, G]: how much of each cell a window holds, its middle counting most
    clashes: Tensor  # [W, W]
    shrink: Tensor  # [size, canvas]

    def __init__(self, count: int, size: int, side: float, cells: int) -> None:
        super().__init__()
        self.count, self.size, window = count, size, size + 2 * RIM
        self.canvas = canvas = round(window / side)
        places = max(round(_STEPS_PER_SIDE * (1 - side) / side), 2) + 1
        starts = torch.linspace(0, canvas - window, places).round().long()
        top_left = torch.cartesian_prod(starts, starts).flip(1) + RIM
        corners = torch.cat([top_left, top_left + self.size], 1)

        offsets = (torch.arange(canvas) + 0.5 - starts[:, None]) / window
        weights = (1.25 - (offsets - 0.5).abs()) * ((offsets > 0) & (offsets < 1))
        along = functional.adaptive_avg_pool1d(weights, cells)
        shared = (1 - (starts[:, None] - starts).abs() / window).clamp(min=0)
        buffers = {
            "corners": torch.cat([corners, torch.tensor([[0, 0, canvas, canvas]])]),
            "cover": torch.kron(along, along),
            "clashes": (torch.kron(shared, shared) > _MOST_SHARED).float(),
            "shrink": resampling(canvas, window)[RIM:-RIM].clone(),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def best(self, interest: Tensor) -> Tensor:
        """[N, count + 1, 4]: the windows that hold most of `interest` [N, G], then the photo."""
        chosen, barred = [], torch.zeros_like(interest[:, :1])
        for _ in range(self.count):
            chosen.append((interest @ self.cover.T - barred).argmax(1))
            interest = interest * (1 - (1 - _COVERED) * self.cover[chosen[-1]].clamp(max=1))
            barred = barred + 2 * self.clashes[chosen[-1]]
        chosen.append(torch.full_like(chosen[0], len(self.cover)))
        return self.corners[torch.stack(chosen, 1)]

    def cut(self, canvas: Tensor, corners: Tensor) -> Tensor:
        """canvas [N, S, S, 3] and windows' corners [N, R, 4] to float [N, R, size, size, 3]."""
        steps = torch.arange(self.size, device=canvas.device)
        rows, columns = corners[..., 1, None] + steps, corners[..., 0, None] + steps
        photos = torch.arange(canvas.shape[0], device=canvas.device)[:, None, None, None]
        places = (photos * self.canvas + rows[..., None]) * self.canvas + columns[:, :, None]
        return canvas.reshape(-1, 3)[places].float()

    def whole(self, canvas: Tensor) -> Tensor:
        """[N, size, size, 3]: the photo taken as one region."""
        return resample(canvas.float(), self.shrink).clamp(0, 255)


def resampling(source: int, target: int) -> Tensor:
    """[target, source]: Pillow's bicubic resizing as a matrix, which any ONNX runtime can apply."""
    identity = torch.eye(source)[None, None]
    return functional.interpolate(identity, (target, source), mode="bicubic", antialias=True)[0, 0]


def resample(images: Tensor, matrix: Tensor) -> Tensor:
    """[N, S, S, 3] to [N, T, T, 3], for a matrix [T, S]."""
    rows = (matrix @ images.flatten(2)).unflatten(2, (-1, 3))
    return (rows.transpose(2, 3).contiguous() @ matrix.T).transpose(2, 3)
