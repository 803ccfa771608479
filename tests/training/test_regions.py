import numpy as np
import pytest
import torch
from PIL import Image

from protolens.runtime.images import resize
from protolens.schemas.recipe import RegionSettings
from protolens.training.features.backbone import smooth
from protolens.training.features.trials import fewest_to_widen
from protolens.training.features.windows import Windows


def test_smoothing_is_a_binomial_blur_that_keeps_a_plain_picture():
    point = torch.zeros(1, 3, 5, 5)
    point[0, 1, 2, 2] = 16
    assert smooth(point)[0, 1, 1:4, 1:4].tolist() == [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    assert smooth(point).sum() == 16
    assert torch.equal(smooth(torch.ones(1, 3, 4, 4)), torch.ones(1, 3, 4, 4))


def test_windows_go_where_the_interest_is_and_do_not_repeat():
    windows, interest = Windows(RegionSettings(tolerance=0), 0.5, 8), torch.zeros(2, 8, 8)
    interest[0, 1, 6], interest[0, 6, 1], interest[1, 1, 1] = 0.6, 0.4, 1
    both, lone = windows.best(interest.flatten(1)).tolist()
    assert both == [[174, 2, 342, 170], [2, 174, 170, 342], [0, 0, 344, 344]]
    assert lone[0] == [2, 2, 170, 170] != lone[1]


def test_the_whole_photo_is_resized_as_pillow_does():
    pixels = np.random.default_rng(0).integers(64, 192, (344, 344, 3), np.uint8)
    whole = Windows(RegionSettings(tolerance=0), 0.5, 8).whole(torch.tensor(pixels[None]))[0]
    assert whole.numpy() == pytest.approx(resize(Image.fromarray(pixels), 172)[2:-2, 2:-2], abs=1.5)


@pytest.mark.parametrize(
    ("target", "worth", "count"), [(0.5, 1, 0), (0.6, 1, 1), (0.8, 1, 4), (1, 1, 4), (0.5, 0.4, 1)]
)
def test_the_least_sure_photos_are_widened_until_it_is_enough(target, worth, count):
    margins = torch.tensor([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    right, if_wide = torch.tensor([0, 1, 1, 0, 0, 1]), torch.tensor([1, 1, 1, 1, 0, 0])
    assert fewest_to_widen(margins, right, if_wide, torch.tensor(target), worth) == count
