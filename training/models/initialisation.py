"""Starting the linear add-on and its prototypes from the statistics of the features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.training.features.scatter import Scatter, mean_by, whitening
from protolens.training.features.statistics import FeatureStatistics
from protolens.training.models.addons import Linear, unit
from protolens.training.models.head import Head

# The fewer photos there are for each channel, the less their covariance is trusted.
_LEAST_SHRINKAGE, _PHOTOS_PER_CHANNEL = 0.1, 8
# How far the few largest differences between classes are scaled down toward the many fine ones.
_EVENING = 0.15


@torch.no_grad()
def initialise_addon(head: Head, statistics: FeatureStatistics) -> Tensor:
    """Keep the axes along which classes differ, and then those along which photos do.

    It returns the sample's latent vectors [M, R, D].
    """
    addon = head.addon
    assert isinstance(addon, Linear)
    (photos, regions, channels), cells = (
        statistics.outlines.shape,
        statistics.outlines.flatten(0, 1),
    )
    classes = statistics.classes.repeat_interleave(regions)
    scatter = Scatter(int(classes.max()) + 1).add(cells, classes)
    shrinkage = max(_LEAST_SHRINKAGE, channels / (channels + _PHOTOS_PER_CHANNEL * photos))
    addon.centre.copy_(scatter.means.mean(0))
    if head.normal is not None:
        # Halfway to what was found, so that a normal region is unlike every prototype.
        found = statistics.outlines[statistics.classes != head.normal, 0].mean(0)
        addon.centre.copy_((scatter.means[head.normal] + found) / 2)
    addon.whiten.copy_(whitening(scatter.within, shrinkage))
    flat = addon.whitened(cells)
    scale = flat.std().clamp(min=1e-6)
    addon.whiten.div_(scale)
    means = mean_by(flat.div_(scale), classes)
    spread = means.T @ means / len(means) + 0.01 * flat.T @ flat / len(flat)
    sizes, axes = (
        each.flip(-1)[..., : addon.linear.out_features]
        for each in torch.linalg.eigh(spread.double())
    )
    evened = axes * (sizes / sizes.mean()).clamp(min=1e-3) ** -_EVENING
    nn.init.zeros_(addon.linear.weight)[: len(sizes)] = evened.T
    return addon(statistics.outlines)


def cluster_centres(points: Tensor, count: int) -> Tensor:
    """[count, D]: spherical k-means of unit vectors [N, D], from points that lie far apart."""
    chosen = [int((points @ points.mean(0)).argmax())]
    for _ in range(count - 1):
        chosen.append(int((points @ points[chosen].T).amax(1).argmin()))
    centres = points[chosen]
    for _ in range(5):
        nearest = functional.one_hot((points @ centres.T).argmax(1), count).float()
        centres = unit(nearest.T @ points + 0.01 * centres)
    return centres
