import numpy as np
import pytest
import torch
from PIL import Image

from protolens.runtime.images import resize
from protolens.training.features.backbone import Backbone, smooth
from protolens.training.features.trial import fewest_to_widen
from protolens.training.features.windows import Windows
from protolens.training.held_out import safe_to_stop_above
from tests.support import tiny_recipe


def test_looking_stops_only_where_that_changes_hardly_any_label():
    sureness, changed = torch.arange(400.0), torch.zeros(400, dtype=torch.bool)
    assert safe_to_stop_above(sureness, changed, 0.015) == 0
    changed[:100], changed[[150, 200, 250, 300, 350, 390]] = True, True
    assert safe_to_stop_above(sureness, changed, 0.015) == 151
    assert safe_to_stop_above(sureness[:20], torch.ones(20, dtype=torch.bool), 0.015) > 1e20


def test_a_backbone_cut_short_gives_what_its_trial_saw():
    backbone, pixels = Backbone(tiny_recipe("tesnet"), 64, False), torch.rand(2, 2, 64, 64, 3) * 255
    short, full = backbone.at_depths(pixels, [3, backbone.depth])
    assert torch.allclose(full, backbone.each_alone(pixels), atol=1e-5)
    assert torch.allclose(short, backbone.cut_to(3).each_alone(pixels), atol=1e-5)
    assert not torch.allclose(short, full, atol=1e-3)


def test_smoothing_is_a_binomial_blur_that_keeps_a_plain_picture():
    point = torch.zeros(1, 3, 5, 5)
    point[0, 1, 2, 2] = 16
    assert smooth(point)[0, 1, 1:4, 1:4].tolist() == [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    assert smooth(point).sum() == 16
    assert torch.equal(smooth(torch.ones(1, 3, 4, 4)), torch.ones(1, 3, 4, 4))


def test_windows_go_where_the_interest_is_and_do_not_repeat():
    windows, interest = Windows(2, 168, 0.5, 8), torch.zeros(2, 8, 8)
    interest[0, 1, 6], interest[0, 6, 1], interest[1, 1, 1] = 0.6, 0.4, 1
    both, lone = windows.best(interest.flatten(1)).tolist()
    assert both == [[174, 2, 342, 170], [2, 174, 170, 342], [0, 0, 344, 344]]
    assert lone[0] == [2, 2, 170, 170] != lone[1]


def test_the_whole_photo_is_resized_as_pillow_does():
    pixels = np.random.default_rng(0).integers(64, 192, (344, 344, 3), np.uint8)
    whole = Windows(2, 168, 0.5, 8).whole(torch.tensor(pixels[None]))[0]
    assert whole.numpy() == pytest.approx(resize(Image.fromarray(pixels), 172)[2:-2, 2:-2], abs=1.5)


@pytest.mark.parametrize(("target", "count"), [(0.5, 0), (0.6, 1), (0.8, 4), (1, 4)])
def test_the_least_sure_photos_are_widened_until_it_is_enough(target, count):
    margins = torch.tensor([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    right, if_wide = torch.tensor([0, 1, 1, 0, 0, 1]), torch.tensor([1, 1, 1, 1, 0, 0])
    assert fewest_to_widen(margins, right, if_wide, torch.tensor(target)) == count
