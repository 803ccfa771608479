"""Chooser, backbone and head together: the computation that is exported."""

import torch
from torch import Tensor, nn

from protolens.schemas.reasoning import Prototype
from protolens.training.features.backbone import average_window
from protolens.training.features.sight import Sight
from protolens.training.models.addons import unit
from protolens.training.models.head import Head

# Below every cosine: the similarity of a region that was not looked at.
_UNSEEN = -2.0
# A `widen_below` that no photo is under. Unlike infinity, it can be stored anywhere.
NEVER = -1e30


class Network(nn.Module):
    def __init__(self, sight: Sight, head: Head, classes: int) -> None:
        super().__init__()
        self.sight, self.backbone, self.chooser = sight, sight.backbone, sight.chooser
        self.head = head
        # [K, C]: each class's mean pooled feature, at unit length.
        self.class_centres = nn.Buffer(torch.zeros(classes, sight.channels))
        # While the head is less sure than these, it gets the next region, and then the whole photo.
        stored = self.chooser is not None
        self.look_on_below = nn.Buffer(torch.tensor(-NEVER), persistent=stored)
        self.widen_below = nn.Buffer(torch.tensor(NEVER), persistent=stored)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """For pixels [N, H, W, 3] in 0..255."""
        if self.chooser is None:
            return self.read_whole_photo(*self.backbone(image))
        corners, crops = self.chooser(image)
        return self.read_regions(self.backbone.each_alone(crops)) | {"regions": corners}

    def feature_at(self, image: Tensor, place: Prototype) -> Tensor:
        """[C]: what the backbone makes of a prototype's place in `image` [H, W, 3]."""
        if self.chooser is None:
            cells = average_window(self.backbone(image[None])[0], self.backbone.grid)
            return cells[0, place.cell]
        corners = torch.tensor([[place.corners]], device=image.device)
        return self.backbone.each_alone(self.chooser.windows.cut(image[None], corners))[0, 0]

    def read_whole_photo(self, features: Tensor, pooled: Tensor) -> dict[str, Tensor]:
        cells = average_window(features, self.backbone.grid)
        return self.read(cells, pooled) | {"features": features}

    def read_regions(self, features: Tensor) -> dict[str, Tensor]:
        """features [N, R, C], of the chosen regions and then the whole photo."""
        return self.read(features, features[:, 0]) | {"features": features}

    def read(self, cells: Tensor, pooled: Tensor) -> dict[str, Tensor]:
        """The outputs, from what a feature store holds. The decision never sees `pooled`."""
        latent, maps, similarities, places = self.head.match(cells)
        looks = {}
        if self.chooser is not None:
            taken, similarities, places = self._look_in_turn(maps)
            looks = {"looks": taken.sum(1), "widened": taken[:, -1], "whole": maps[:, -1]}
            maps = maps.where(taken[..., None], _UNSEEN)
        return {
            **self.head.decide(similarities),
            "similarities": similarities,
            "cells": places,
            "latent": latent,
            "maps": maps.transpose(1, 2),
            "pooled": pooled,
            "familiarity": (unit(pooled) @ self.class_centres.T).amax(1),
            **looks,
        }

    def _look_in_turn(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For maps [N, R, P]: the looks taken [N, R], the best similarities, and their regions."""
        best, *later = maps.unbind(1)
        places = torch.zeros_like(best, dtype=torch.long)
        taken = [torch.ones_like(best[:, 0], dtype=torch.bool)]
        for region, found in enumerate(later, 1):
            wide = region == len(later)
            unsure = self.head.sureness(best) < (self.widen_below if wide else self.look_on_below)
            if self.head.normal is not None and not wide:
                # To have found nothing so far is no reason to stop looking.
                unsure = unsure | (self.head.decide(best)["label"] == self.head.normal)
            taken.append(taken[-1] & unsure)
            closer = taken[-1][:, None] & (found > best)
            best, places = found.where(closer, best), places.masked_fill(closer, region)
        return torch.stack(taken, 1), best, places
