"""From views [M, 3, s, s] to their features, by the cheapest way that gives the same answer."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from protolens.audit.engine import compiled
from protolens.training.features.backbone import Backbone

_REMEMBERED_VIEWS = 8192


class Encoder(nn.Module):
    def __init__(self, backbone: Backbone, sealed: bool, half: bool) -> None:
        """A `sealed` view is matched as a whole. With `half`, passes run in bfloat16."""
        super().__init__()
        self.backbone, self._sealed, self._half = backbone, sealed, half
        self._halved = backbone.halved(torch.bfloat16) if half else None
        self.class_tokens = int(sealed and backbone.has_class_token)
        self.engine: Callable[[Tensor], Tensor] | None = None
        self._known: OrderedDict[bytes, Tensor] = OrderedDict()

    def tokens(self, views: Tensor, exact: bool = False) -> Tensor:
        """[M, T, C]: the class token if the head reads it, and the cells. Always by torch."""
        halved = None if exact else self._halved
        with torch.autocast(views.device.type, torch.bfloat16) if halved else nullcontext():
            cells, pooled = (halved or self.backbone).encode(views)
        return (torch.cat([pooled[:, None], cells], 1) if self.class_tokens else cells).float()

    def forward(self, views: Tensor) -> Tensor:
        """As `tokens`, but of a sealed view's cells only their mean, which is all the head uses."""
        tokens = self.tokens(views)
        if not self._sealed:
            return tokens
        token, cells = tokens[:, : self.class_tokens], tokens[:, self.class_tokens :]
        return torch.cat([token, cells.mean(1, keepdim=True)], 1)

    def quickly(self, views: Tensor) -> Tensor:
        """As `forward`. On a CPU, a sealed view whose every pixel is known is not encoded again."""
        if views.requires_grad or not views.is_cpu:
            return self(views)
        encode, known = self.engine or self, self._known
        if not self._sealed:
            return encode(views)
        keys = [hashlib.sha256(each.data).digest() for each in views.contiguous().numpy()]
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            known.update(zip(new, encode(views[list(new.values())]), strict=True))
        for key in keys:
            known.move_to_end(key)
        features = torch.stack([known[key] for key in keys])
        while len(known) > _REMEMBERED_VIEWS:
            known.popitem(last=False)
        return features

    def start_engine(self) -> None:
        side, generator = self.backbone.size, torch.Generator().manual_seed(0)
        example = torch.randn(1, 3, side, side, generator=generator)
        self.engine = compiled(Encoder(self.backbone, self._sealed, False), example, self._half)
        self.forget()

    def forget(self) -> None:
        self._known.clear()
