"""Occlusion, LIME and SHAP: hide regions, and watch the score.

captum works on one switch for each region, on the CPU. Only the forward function turns them into
images, on the subject's device.
"""

from collections.abc import Callable
from importlib import import_module

import torch
from captum._utils.models.linear_model import SkLearnLasso
from captum.attr import KernelShap, Lime, Occlusion
from captum.attr._core.lime import get_exp_kernel_similarity_function
from skimage.segmentation import slic
from torch import Tensor
from torch.nn import functional

from protolens.audit.methods.base import Attribution, Job, Method, blend, scaled
from protolens.schemas.audit import Budget

_LIME_SIGMA = 0.25
_LIME_SPARSITY = 0.002


def superpixels(image: Tensor, count: int) -> Tensor:
    """[H, W] of 0..S-1, with S near `count`."""
    pixels = image[0].permute(1, 2, 0).cpu().numpy()
    regions = slic(pixels, count, compactness=20, max_num_iter=5, sigma=1, start_label=0)
    return torch.from_numpy(regions).unique(return_inverse=True)[1]


def switched(job: Job, switches: Tensor, regions: Tensor) -> Tensor:
    """Images [N, 3, H, W] that are grey in the regions [H, W] whose switches [N, S] are off."""
    switches, places = switches.to(job.image), regions.flatten().to(job.subject.device)
    masks = switches.index_select(1, places).view(-1, 1, *regions.shape)
    return blend(job.image, masks, job.subject.grey)


def occlusion(job: Job) -> Attribution:
    places = _places(job.effort)
    window = max(2, round(places / 4))
    side, size = places + window - 1, job.subject.size

    def score(switches: Tensor) -> Tensor:
        masks = functional.interpolate(switches.to(job.image), size)
        return job.score(blend(job.image, masks, job.subject.grey)).cpu()

    drops = Occlusion(score).attribute(
        torch.ones(1, 1, side, side), (1, window, window), perturbations_per_eval=job.subject.batch
    )
    return Attribution(functional.interpolate(drops, size)[0, 0])


def lime(job: Job) -> Attribution:
    regions, score = _game(job)
    switches = torch.ones(1, int(regions.max()) + 1)
    # The lasso's penalty is in units of the score's range, so that it suits any model.
    ends = score(torch.cat([switches, 0 * switches]))
    model = SkLearnLasso(alpha=_LIME_SPARSITY * max(float(ends.diff().abs()), 1e-6))
    kernel = get_exp_kernel_similarity_function("cosine", _LIME_SIGMA / 2**0.5)
    weights = Lime(score, model, kernel).attribute(
        switches, n_samples=_samples(job.effort) - 2, perturbations_per_eval=job.subject.batch
    )
    return Attribution(weights[0][regions])


def shap(job: Job) -> Attribution:
    """Each region's value is shared among its pixels, so the map sums to f(x) - f(grey)."""
    regions, score = _game(job)
    areas = regions.flatten().bincount()
    values = KernelShap(score).attribute(
        torch.ones(1, len(areas)),
        n_samples=_samples(job.effort),
        perturbations_per_eval=job.subject.batch,
    )
    return Attribution((values[0] / areas)[regions])


def _game(job: Job) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Fewer samples can only tell fewer regions apart."""
    regions = superpixels(job.image, round(2.5 * _samples(job.effort) ** 0.5))
    return regions, lambda on: job.score(switched(job, on, regions)).cpu()


def _places(effort: float) -> int:
    return scaled(14, effort**0.5, least=3)


def _samples(effort: float) -> int:
    return scaled(400, effort, least=32)


METHODS = [
    Method("occlusion", occlusion, lambda effort: Budget(forward=_places(effort) ** 2 + 1)),
    Method(
        "lime",
        lime,
        lambda effort: Budget(forward=_samples(effort)),
        # captum would load it within the first image's time.
        prepare=lambda job: import_module("sklearn.linear_model"),
    ),
    Method("shap", shap, lambda effort: Budget(forward=_samples(effort)), additive=True),
]
