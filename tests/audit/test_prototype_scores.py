import numpy as np
import pytest
import torch
from torch.nn import functional

from protolens.audit import prototype_scores as scores
from protolens.audit.annotations import Keypoints
from protolens.schemas.errors import UserError

HIDDEN = (np.nan, np.nan)


def test_peaks_are_those_of_bicubic_upsampling():
    maps = np.random.default_rng(0).random((40, 49), np.float32)
    large = functional.interpolate(torch.tensor(maps).view(40, 1, 7, 7), 224, mode="bicubic")
    rows, columns = np.divmod(large.flatten(1).argmax(1).numpy(), 224)
    assert np.abs(scores.peaks(maps) - np.stack([columns, rows], 1)).max() <= 1


def test_consistency_counts_only_photos_that_show_the_part():
    keypoints = np.array([[(50, 50)]] * 5 + [[HIDDEN]] * 5)
    near, far = (86, 50), (87, 50)
    places = np.array([near] * 4 + [far] * 6 + [near] * 3 + [far] * 7)
    values = scores.consistency(places, np.tile(keypoints, (2, 1, 1)), np.repeat([3, 8], 10))
    assert values.tolist() == [1, 0]


def test_stability_asks_for_the_same_parts_and_not_the_same_place():
    keypoints = np.array([[(50, 50), (110, 50)]] * 4)
    places, moved = np.array([(50, 50)] * 4), np.array([(50, 50), (30, 70), (80, 50), (200, 200)])
    assert scores.stability(places, moved, keypoints, np.zeros(4, int)).tolist() == [0.5]


def test_purity_merges_left_and_right_over_the_ten_best_photos():
    photos, prototypes = scores.best_photos(np.arange(12.0)[:, None])
    assert sorted(photos) == list(range(2, 12))
    keypoints = np.array([[(20, 20), (100, 100)]] * 10)
    places = np.array([(20, 20)] * 4 + [(100, 100)] * 4 + [(60, 60)] * 2)
    assert scores.purity(places, keypoints, prototypes, ["left eye", "right eye"]) == [0.8]
    assert scores.purity(places, keypoints, prototypes, ["eye", "tail"]) == [0.4]


def test_distinctiveness_is_one_minus_the_overlap():
    assert scores.distinctiveness(np.array([(100, 100), (100, 100)])) == 0
    assert scores.distinctiveness(np.array([(100, 100), (136, 100)])) == pytest.approx(2 / 3)
    assert scores.distinctiveness(np.array([(40, 40), (180, 180)])) == 1


def test_keypoints_are_scaled_to_the_frame(tmp_path):
    table = tmp_path / "parts.csv"
    table.write_text("image,part,x,y\na/1.jpg,beak,100,25\na/2.jpg,tail,0,0\n")
    places = Keypoints(table).places(tmp_path / "a/1.jpg", 200, 100)
    np.testing.assert_allclose(places, [(112, 56), HIDDEN])
    table.write_text("image,part,x,y\na/1.jpg,beak,left,25\n")
    with pytest.raises(UserError, match="line 2"):
        Keypoints(table)
