"""The first glance, which chooses a photo's regions and has no other say in the decision."""

import copy

import torch
from timm.models._features import FeatureGetterNet, FeatureListNet
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.recipe import RegionSettings
from protolens.training.features.backbone import Backbone
from protolens.training.features.windows import Windows, resample, resampling
from protolens.training.loop.device import from_first_rank

_HIDDEN = 64
_STEPS, _BATCH, _RATE = 500, 32, 3e-3
# A convolutional network is cut at the first map that is this much smaller than its input.
_REDUCTION = 8


class Glance(nn.Module):
    """The first quarter or so of a backbone, on a small copy of the photo."""

    shrink: Tensor

    def __init__(self, backbone: Backbone, region_size: int) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(backbone.mean.clone()), nn.Buffer(backbone.std.clone())
        self.shrink = nn.Buffer(resampling(region_size, backbone.size), persistent=False)
        model = copy.deepcopy(backbone.model)
        reductions = [each["reduction"] for each in model.feature_info]
        coarse = (index for index, each in enumerate(reductions) if each >= _REDUCTION)
        uniform = len(set(reductions)) == 1
        stage = max(len(reductions) // 4 - 1, 0) if uniform else next(coarse, len(reductions) - 1)
        self.layers: nn.Module
        if hasattr(model, "forward_intermediates"):
            self.layers = FeatureGetterNet(model, (stage,))
        else:
            self.layers = FeatureListNet(model, (stage,), flatten_sequential=True)
        self.requires_grad_(False).eval()
        _, cells, self.channels = self(torch.zeros(1, region_size, region_size, 3)).shape
        self.side = round(cells**0.5)

    def forward(self, whole: Tensor) -> Tensor:
        """The photo as one region [N, size, size, 3] to standardised cells [N, G, C]."""
        inputs = (resample(whole, self.shrink).permute(0, 3, 1, 2) - self.mean) / self.std
        cells = self.layers(inputs)[0].flatten(2).transpose(1, 2)
        return functional.layer_norm(cells, cells.shape[2:])


class Chooser(nn.Module):
    def __init__(self, glance: Glance, settings: RegionSettings, side: float) -> None:
        super().__init__()
        self.glance, self.side = glance, side
        self.windows = Windows(settings, side, glance.side)
        self.interest = nn.Sequential(
            nn.Linear(glance.channels, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 1, bias=False)
        )
        self.requires_grad_(False).eval()

    def choose(self, whole: Tensor) -> Tensor:
        """[N, R, 4]: each region's corners on the canvas. The last is the whole photo."""
        return self.windows.best(self.interest(self.glance(whole))[..., 0].softmax(1))

    def forward(self, canvas: Tensor) -> tuple[Tensor, Tensor]:
        """For [N, S, S, 3]: the regions' corners, and their pixels [N, R, size, size, 3]."""
        whole = self.windows.whole(canvas)
        corners = self.choose(whole.detach())
        return corners, torch.cat([self.windows.cut(canvas, corners[:, :-1]), whole[:, None]], 1)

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
