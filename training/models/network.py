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
        # The whole photo is looked at too if the regions leave the head less sure than this.
        self.widen_below = nn.Buffer(torch.tensor(NEVER), persistent=self.chooser is not None)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """For pixels [N, H, W, 3] in 0..255."""
        if self.chooser is None:
            return self.read_whole_photo(*self.backbone(image))
        corners, crops = self.chooser(image)
        return self.read_regions(self.backbone.each_alone(crops)) | {"regions": corners}

    def latent_at(self, image: Tensor, place: Prototype) -> Tensor:
        """[D]: what the network makes of a prototype's place in `image` [H, W, 3]."""
        if self.chooser is None:
            return self(image[None])["latent"][0, place.cell]
        crop = self.chooser.windows.cut(image[None], torch.tensor([[place.corners]]))
        return self.head.addon(self.backbone.each_alone(crop))[0, 0]

    def read_whole_photo(self, features: Tensor, pooled: Tensor) -> dict[str, Tensor]:
        cells = average_window(features, self.backbone.grid)
        return self.read(cells, pooled) | {"features": features}

    def read_regions(self, features: Tensor) -> dict[str, Tensor]:
        """features [N, R, C], of the chosen regions and then the whole photo."""
        return self.read(features, features[:, :-1].mean(1)) | {"features": features}

    def read(self, cells: Tensor, pooled: Tensor) -> dict[str, Tensor]:
        """The outputs, from what a feature store holds. The decision never sees `pooled`."""
        latent, maps, similarities, places = self.head.match(cells)
        looks = {}
        if self.chooser is not None:
            chosen, whole = maps[:, :-1], maps[:, -1:]
            widened = self.head.sureness(chosen.amax(1)) < self.widen_below
            maps = torch.cat([chosen, whole.where(widened[:, None, None], _UNSEEN)], 1)
            similarities, places = maps.amax(1), maps.argmax(1)
            looks = {"widened": widened, "whole": whole[:, 0]}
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
