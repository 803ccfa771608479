"""The first glance, which chooses a photo's regions and has no other say in the decision."""

import copy
from collections.abc import Callable

import torch
from timm.models._features import FeatureGetterNet, FeatureListNet
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.reasoning import GlanceName
from protolens.schemas.recipe import RegionSettings
from protolens.training.features.backbone import Backbone
from protolens.training.features.windows import Windows, resample, resampling
from protolens.training.loop.device import from_first_rank

_HIDDEN = 64
_STEPS, _BATCH, _RATE = 500, 32, 3e-3
# A convolutional network is cut at the first map that is this much smaller than its input.
_REDUCTION = 8
# The quickest first: shares of the recipe's `glance_size`, and of a transformer's blocks.
GLANCES: dict[GlanceName, tuple[float, float]] = {
    "quickest": (3 / 4, 1 / 6),
    "quick": (3 / 4, 1 / 4),
    "close": (1, 1 / 4),
}


class Glance(nn.Module):
    """The first layers of a backbone."""

    def __init__(self, backbone: Backbone, name: GlanceName) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(backbone.mean.clone()), nn.Buffer(backbone.std.clone())
        self.size, self.name, model = backbone.size, name, copy.deepcopy(backbone.model)
        reductions = [each["reduction"] for each in model.feature_info]
        coarse = (index for index, each in enumerate(reductions) if each >= _REDUCTION)
        blocks, uniform = int(len(reductions) * GLANCES[name][1]), len(set(reductions)) == 1
        stage = max(blocks - 1, 0) if uniform else next(coarse, len(reductions) - 1)
        self.layers: nn.Module
        if hasattr(model, "forward_intermediates"):
            self.layers = FeatureGetterNet(model, (stage,))
        else:
            self.layers = FeatureListNet(model, (stage,), flatten_sequential=True)
        self.requires_grad_(False).eval()
        _, cells, self.channels = self(torch.zeros(1, self.size, self.size, 3)).shape
        self.side = round(cells**0.5)

    def forward(self, small: Tensor) -> Tensor:
        """A small copy of the photo [N, size, size, 3] to standardised cells [N, G, C]."""
        inputs = (small.permute(0, 3, 1, 2) - self.mean) / self.std
        cells = self.layers(inputs)[0].flatten(2).transpose(1, 2)
        return functional.layer_norm(cells, cells.shape[2:])


def new_glance(
    backbone: Callable[[int], Backbone], settings: RegionSettings, name: GlanceName
) -> Glance:
    close = backbone(settings.glance_size)
    size = close.scaled_size(GLANCES[name][0])
    return Glance(close if size == close.size else backbone(size), name)


class Chooser(nn.Module):
    def __init__(self, glance: Glance, count: int, size: int, side: float) -> None:
        super().__init__()
        self.glance, self.side = glance, side
        self.windows = Windows(count, size, side, glance.side)
        self.shrink = nn.Buffer(resampling(self.windows.canvas, glance.size), persistent=False)
        self.interest = nn.Sequential(
            nn.Linear(glance.channels, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 1, bias=False)
        )
        self.to(glance.mean.device).requires_grad_(False).eval()

    def resized(self, size: int, side: float) -> Chooser:
        """With the same interests."""
        chooser = Chooser(self.glance, self.windows.count, size, side)
        chooser.interest = self.interest
        return chooser

    def glance_at(self, canvas: Tensor) -> Tensor:
        """[N, S, S, 3] to cells [N, G, C]."""
        return self.glance(resample(canvas.float(), self.shrink))

    def interest_in(self, cells: Tensor) -> Tensor:
        """[N, G], summing to 1."""
        return self.interest(cells)[..., 0].softmax(1)

    def choose(self, canvas: Tensor) -> Tensor:
        """[N, R, 4]: each region's corners on the canvas. The last is the whole photo."""
        return self.windows.best(self.interest_in(self.glance_at(canvas.detach())))

    def crops(self, canvas: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The corners, the chosen regions' pixels [N, R - 1, ...], and the photo's [N, ...]."""
        corners = self.choose(canvas)
        return corners, self.windows.cut(canvas, corners[:, :-1]), self.windows.whole(canvas)

    def forward(self, canvas: Tensor) -> tuple[Tensor, Tensor]:
        """For [N, S, S, 3]: the regions' corners, and their pixels [N, R, size, size, 3]."""
        corners, chosen, whole = self.crops(canvas)
        return corners, torch.cat([chosen, whole[:, None]], 1)

    def caught(self, cells: Tensor, relevance: Tensor) -> float:
        """The share of `relevance` [N, U] that lies in the photos' first regions."""
        corners = self.windows.best(self.interest_in(cells.to(self.shrink)))[:, 0].cpu()
        square = relevance.unflatten(1, (side := round(relevance.shape[1] ** 0.5), -1))
        edges, cell = torch.arange(side), corners[..., None] * side / self.windows.canvas
        across, down = (
            (cell[:, axis + 2].minimum(edges + 1) - cell[:, axis].maximum(edges)).clamp(min=0)
            for axis in (0, 1)
        )
        return float((square * down[..., None] * across[:, None]).sum() / (square.sum() + 1e-12))

    def fit(self, cells: Tensor, relevance: Tensor) -> None:
        """Learn from glances [N, G, C] to foretell `relevance` [N, U], which is on any grid.

        A photo with nothing relevant, such as a part without a defect, teaches nothing.
        """
        square = relevance.unflatten(1, (round(relevance.shape[1] ** 0.5), -1))
        targets = functional.adaptive_avg_pool2d(square, self.glance.side).flatten(1)
        targets = targets / targets.sum(1).mean().clamp(min=1e-12)
        device = self.windows.cover.device
        optimiser = torch.optim.AdamW(self.interest.requires_grad_().parameters(), _RATE)
        with torch.enable_grad():
            for some in torch.randint(len(cells), (_STEPS, _BATCH)):
                logits = self.interest(cells[some].to(device, torch.float32))[..., 0]
                optimiser.zero_grad()
                functional.cross_entropy(logits, targets[some].to(device)).backward()
                optimiser.step()
        for weights in self.interest.requires_grad_(False).parameters():
            weights.grad = None
            from_first_rank(weights)
