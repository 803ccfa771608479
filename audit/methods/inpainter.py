"""FIDO's inpainter: it predicts hidden pixels from the kept ones, as the run's photos suggest."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protolens.audit.methods.base import Job, blur, enlarge, scaled
from protolens.audit.methods.helpers import cached, load_images, training_photos
from protolens.runtime.parallel import progress

_SIDE, _WIDTH = 32, 24
_PHOTOS, _STEPS, _BATCH = 512, 600, 16


class Inpainter(nn.Module):
    """A learnt correction to a smooth fill, at low resolution."""

    def __init__(self) -> None:
        super().__init__()
        last = nn.ConvTranspose2d(_WIDTH, 3, 4, 2, 1)
        nn.init.zeros_(last.weight)
        layers: list[nn.Module] = [nn.Conv2d(4, _WIDTH, 4, 2, 1), nn.ReLU()]
        for reach in (1, 2, 4):
            layers += [nn.Conv2d(_WIDTH, _WIDTH, 3, padding=reach, dilation=reach), nn.ReLU()]
        self.layers = nn.Sequential(*layers, last)

    def forward(self, images: Tensor, masks: Tensor) -> Tensor:
        """[N, 3, H, W], from the pixels where the masks [N, 1, H, W] are 1 and from no others."""
        seen, weights = (
            functional.adaptive_avg_pool2d(each, _SIDE) for each in (images * masks, masks)
        )
        smooth = (blur(seen, 0.06) + 0.5e-3) / (blur(weights, 0.06) + 1e-3)
        known = seen + (1 - weights) * smooth
        filled = known + self.layers(torch.cat([known, weights], 1) - 0.5)
        return enlarge(filled, images.shape[-1])


def inpainter(job: Job) -> Inpainter:
    steps = scaled(_STEPS, job.effort, least=50)

    def train(network: Inpainter) -> None:
        photos = load_images(job.subject, training_photos(job.subject, _PHOTOS), _SIDE)
        optimiser = torch.optim.Adam(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps)
        for _ in progress(range(steps), "Training the inpainter", steps, "step"):
            images = photos[torch.randint(len(photos), (_BATCH,))]
            masks = random_masks(_BATCH).to(images)
            optimiser.zero_grad()
            ((network(images, masks) - images).abs() * (1 - masks)).mean().backward()
            optimiser.step()
            schedule.step()

    return cached(job.subject, f"inpainter {steps}", Inpainter, train, of_model=False)


def random_masks(count: int) -> Tensor:
    """[count, 1, 32, 32]: blocks of one size, of which each mask keeps another share."""
    side = int(torch.randint(4, 17, ()))
    blocks = torch.rand(count, 1, side, side) < torch.rand(count, 1, 1, 1)
    return functional.interpolate(blocks.float(), _SIDE)
