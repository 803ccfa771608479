"""A timm model as a map of cells, whatever its family."""

import copy
import hashlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from protolens.schemas.architecture import Architecture
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Grid
from protolens.schemas.recipe import Recipe
from protolens.training.features.timm_models import create_model

# On a coarser map one cell is already a large part of the photo, so nothing is averaged.
_LEAST_SIDE_PER_WINDOW = 3.2


class Features(NamedTuple):
    cells: Tensor  # [N, U, C], row by row
    pooled: Tensor  # [N, C]: the class token, or the mean cell
    saliency: Tensor  # [N, U]: where the backbone itself looks. It guides training only.


class Backbone(nn.Module):
    model: Any
    mean: Tensor
    std: Tensor

    def __init__(
        self, recipe: Recipe, size: int, download: bool, stored: Architecture | None = None
    ) -> None:
        """`stored` is an earlier backbone's `architecture`, which spares a look at its source."""
        super().__init__()
        self.size, self.smoothing = size, recipe.smoothing
        pretrained = download and recipe.pretrained
        self.model, self.architecture = create_model(recipe.backbone, self.size, pretrained, stored)
        config: Any = self.model.pretrained_cfg
        for name in ("mean", "std"):
            values = torch.tensor(config[name]).view(1, -1, 1, 1) * 255
            self.register_buffer(name, values)
        self.requires_grad_(False).eval()
        try:
            cells, _ = self(torch.zeros(1, self.size, self.size, 3))
            side, self.channels = round(cells.shape[1] ** 0.5), cells.shape[2]
        except Exception as error:  # Each family fails in its own way; CrossViT gives two maps.
            raise UserError(
                f"{recipe.backbone} gives no single map of cells for a colour image of "
                f"{self.size} px. Choose another backbone or size. The cause: {error}"
            ) from error
        if side < 2 or side**2 != cells.shape[1]:
            raise UserError(f"{recipe.backbone} gives no square map of cells at {self.size} px.")
        fits = side >= _LEAST_SIDE_PER_WINDOW * recipe.window
        self.grid = Grid(
            side=side,
            window=recipe.window if fits else 1,
            percentile_boxes=recipe.percentile_boxes,
        )

    def normalise(self, pixels: Tensor) -> Tensor:
        """[N, H, W, 3] in 0..255 to the model's input [N, 3, H, W]."""
        return (pixels.float().permute(0, 3, 1, 2) - self.mean) / self.std

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Cells [N, U, C] and the pooled feature [N, C]."""
        return self.encode(self.normalise(pixels))

    def encode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.model.forward_features(smooth(inputs) if self.smoothing else inputs)
        if tokens.ndim == 4:
            channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"
            # OpenVINO would fold a final transpose into the head, across the cut at `features`.
            tokens = (tokens if channels_last else tokens.permute(0, 2, 3, 1)).flatten(1, 2)
        cells = tokens[:, getattr(self.model, "num_prefix_tokens", 0) :]
        return cells, tokens[:, 0] if self.has_class_token else cells.mean(1)

    def each_alone(self, regions: Tensor) -> Tensor:
        """[N, R, H, W, 3] to [N, R, 2 C]: each region's pooled feature beside its mean cell."""
        cells, pooled = self(regions.flatten(0, 1))
        return torch.cat([pooled, cells.mean(1)], 1).unflatten(0, regions.shape[:2])

    def at_depths(self, regions: Tensor, depths: Sequence[int | None]) -> list[Tensor]:
        """What `each_alone` would give if only this many blocks were run, in one pass."""
        if self.depth is None:
            return [self.each_alone(regions)]
        blocks = [(depth or self.depth) - 1 for depth in depths]
        outputs = self.model.forward_intermediates(
            self.normalise(regions.flatten(0, 1)),
            blocks,
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        features = (torch.cat([prefix[:, 0], cells.mean(1)], 1) for cells, prefix in outputs)
        return [each.unflatten(0, regions.shape[:2]) for each in features]

    @property
    def depth(self) -> int | None:
        """The number of blocks, if it is a transformer that can be cut short."""
        plain = isinstance(self.model, VisionTransformer) and self.has_class_token
        return len(self.model.blocks) if plain and not self.smoothing else None

    def scaled_size(self, factor: float) -> int:
        """A size of image near that share of this one's, with whole cells and at least four."""
        stride, rest = divmod(self.size, side := self.grid.side)
        return self.size if rest else stride * min(max(round(factor * side), 4), side)

    def cut_to(self, depth: int | None) -> Self:
        if depth is not None:
            self.model.blocks = self.model.blocks[:depth]
        return self

    def describe(self, inputs: Tensor) -> Features:
        """Saliency is the class token's last attention or, without one, a cell's squared length."""
        attention = self.model.blocks[-1].attn if self.has_class_token else None
        if not isinstance(self.model, VisionTransformer) or not hasattr(attention, "qkv"):
            cells, pooled = self.encode(inputs)
            energy = cells.float().square().sum(2)
            return Features(cells, pooled, functional.normalize(energy, p=1))
        assert attention is not None
        # Threads share the module, and so each other's hooks.
        seen: dict[int, Tensor] = {}
        with attention.qkv.register_forward_hook(
            lambda _, __, output: seen.update({threading.get_ident(): output})
        ):
            cells, pooled = self.encode(inputs)
        queries, keys, _ = (
            seen[threading.get_ident()].unflatten(2, (3, attention.num_heads, -1)).unbind(2)
        )
        logits = torch.einsum("nhd,nuhd->nhu", queries[:, 0], keys[:, -cells.shape[1] :])
        return Features(cells, pooled, (logits.float() * attention.scale).softmax(2).mean(1))

    def halved(self, dtype: torch.dtype) -> Backbone:
        """A copy for use under autocast, which would convert frozen weights again in every pass."""
        backbone = copy.deepcopy(self)
        for module in backbone.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(dtype)
        return backbone

    def last_block(self) -> list[nn.Parameter]:
        """The parameters of timm's last group below the head, such as ResNet-50's `layer4.2`."""
        matcher = self.model.group_matcher(coarse=False)
        groups = timm.models.group_parameters(self.model, matcher, return_values=True)
        return list(groups[max(groups)])

    def fingerprint(self) -> str:
        """A hash of the weights and the input's treatment, which together fix the features."""
        name = self.model.pretrained_cfg["architecture"]
        arguments = self.architecture.arguments if self.architecture else ""
        return fingerprint(self, f"{self.size} {self.smoothing} {name}{arguments}")

    @property
    def has_class_token(self) -> bool:
        return getattr(self.model, "cls_token", None) is not None


def summarise(features: Features) -> Tensor:
    """[N, 2 C], on the CPU: the pooled feature beside the saliency-weighted mean cell."""
    salient = (functional.normalize(features.saliency, p=1)[:, None] @ features.cells)[:, 0]
    return torch.cat([features.pooled, salient], 1).cpu()


def fingerprint(module: nn.Module, settings: str) -> str:
    digest = hashlib.sha256(settings.encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:20]


def smooth(inputs: Tensor) -> Tensor:
    """[N, 3, H, W], blurred by (1, 2, 1) / 4 along each side, as format 1's recipe had it."""
    for axis in (2, 3):
        padded = torch.cat([inputs.narrow(axis, 0, 1), inputs, inputs.narrow(axis, -1, 1)], axis)
        before, after = (padded.narrow(axis, start, inputs.shape[axis]) for start in (0, 2))
        inputs = (before + after) / 4 + inputs / 2
    return inputs


def average_window(cells: Tensor, grid: Grid) -> Tensor:
    """Each cell [N, U, C] as the mean of its window, cut at the border."""
    if grid.window == 1:
        return cells
    image = cells.unflatten(1, (grid.side, grid.side)).permute(0, 3, 1, 2)
    image = functional.avg_pool2d(image, grid.window, 1, grid.window // 2, count_include_pad=False)
    return image.permute(0, 2, 3, 1).flatten(1, 2)
