import pytest
import torch

from protolens.training.features.backbone import smooth
from protolens.training.models.projection import sharpness


def test_smoothing_is_a_binomial_blur_that_keeps_a_plain_picture():
    point = torch.zeros(1, 3, 5, 5)
    point[0, 1, 2, 2] = 16
    assert smooth(point)[0, 1, 1:4, 1:4].tolist() == [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    assert smooth(point).sum() == 16
    assert torch.equal(smooth(torch.ones(1, 3, 4, 4)), torch.ones(1, 3, 4, 4))


def test_a_patch_is_sharp_if_it_matches_one_place_in_other_photos():
    eye, belly, speck = torch.eye(3)
    photos = torch.stack([torch.stack([eye, other, *[belly] * 10]) for other in (speck, belly)])
    found = sharpness("cosine", photos[:, :3], photos)
    assert found[0].tolist() == pytest.approx([1, 0, 0])
    assert not sharpness("cosine", photos[:1, :3], photos[:1]).any()
