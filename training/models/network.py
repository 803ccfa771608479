"""Backbone and head together: the computation that is exported."""

import torch
from torch import Tensor, nn

from protolens.training.features.backbone import Backbone, average_window
from protolens.training.models.addons import unit
from protolens.training.models.head import Head


class Network(nn.Module):
    class_centres: Tensor  # [K, C]: each class's mean pooled feature, at unit length

    def __init__(self, backbone: Backbone, head: Head, classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.register_buffer("class_centres", torch.zeros(classes, backbone.channels))

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """For pixels [N, H, W, 3] in 0..255."""
        features, pooled = self.backbone(image)
        return self.read(average_window(features, self.backbone.grid), pooled)

    def read(self, cells: Tensor, pooled: Tensor) -> dict[str, Tensor]:
        """The outputs, from window-averaged cells. The decision never sees `pooled`."""
        matches = self.head.match(cells)
        return {
            **self.head.decide(matches.similarities),
            "similarities": matches.similarities,
            "cells": matches.cells,
            "latent": matches.latent,
            "maps": matches.maps.transpose(1, 2),
            "pooled": pooled,
            "familiarity": (unit(pooled) @ self.class_centres.T).amax(1),
        }
