"""The papers' recipes against small cases whose values were worked out on paper."""

import math
from random import Random

import numpy as np
import pytest
import torch
from torch import nn

from protolens.runtime.boxes import percentile_box
from protolens.training.loop.batches import Batches
from protolens.training.loop.batches.augmentations import VIEWS
from protolens.training.models.prototree import shape
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.tesnet.head import TesNetHead
from tests.support import tiny_recipe


def test_tesnet_s_six_losses():
    """Two classes of two bases in the plane, and one image of class 0 with cells (2, 0), (0, 1)."""
    settings = tiny_recipe("tesnet", "paper").tesnet.model_copy(update={"concepts_per_class": 2})
    head = TesNetHead(tiny_recipe("tesnet", "paper", dimensions=2, tesnet=settings), 2, 2)
    head.addon = nn.Identity()
    head.vectors.data = torch.tensor([[1.0, 0], [0, 1], [0.6, 0.8], [0.8, 0.6]])
    terms = head.losses(torch.tensor([[[2.0, 0], [0, 1]]]), torch.tensor([[1.0, 0]]), done=0)
    # The projections are 2, 1, 1.2 and 1.6, so the logits are 3 - 1.4 and 2.8 - 1.5.
    # B'B is I for class 0 and [[1, 0.96], [0.96, 1]] for class 1, so their distance is 0.96.
    # Two sums are scaled from the paper's 200 classes and 19,900 pairs to 2 classes and 1 pair.
    assert {name: each.item() for name, each in terms.items()} == pytest.approx(
        {
            "identification": math.log(1 + math.exp(1.3 - 1.6)),
            "compactness": 0.8 * -1,
            "separation": 0.08 * 0.8,
            "orthonormality": 1e-4 * 100 * 2 * 0.96,
            "subspace": -1e-7 * 19900 * 0.96,
            "sparsity": 1e-4 * 4 * 0.5,
        },
        rel=1e-4,
    )


def test_prototree_s_loss_and_leaf_update():
    """One node at distance ln 4 from an image of class 0, so a quarter of it goes to "present"."""
    recipe = tiny_recipe("prototree", "paper", dimensions=1)
    head = TreeHead(recipe, 1, 2, shape.to_children(shape.full_tree(1)))
    head.addon, head.vectors.data = nn.Identity(), torch.zeros(1, 1)
    # Their distributions are (3/4, 1/4) and (1/2, 1/2).
    head.counts.copy_(torch.tensor([[math.log(3), 0], [2, 2]]))
    head.start_epoch(steps=2)
    terms = head.losses(torch.tensor([[[math.log(4)], [5]]]), torch.tensor([[1.0, 0]]), done=0)
    with torch.no_grad():
        head.after_step()
    # The prediction is 3/16 + 6/16, of which the leaves earn a third and two thirds.
    assert terms["identification"].item() == pytest.approx(-math.log(9 / 16), rel=1e-5)
    assert head.counts.flatten().tolist() == pytest.approx([math.log(3) / 2 + 1 / 3, 0, 5 / 3, 1])


@pytest.mark.parametrize(("recipe", "rare"), [("paper", 64), ("fast", 160)])
def test_only_the_default_recipe_draws_a_rare_class_more_often(kind, recipe, rare, monkeypatch):
    monkeypatch.setattr(Batches, "__abstractmethods__", frozenset())
    classes = torch.tensor([0] * 576 + [1] * 64)
    drawn = torch.cat(Batches(tiny_recipe(kind, recipe), classes).epoch())
    assert int(classes[drawn].sum()) == pytest.approx(rare, abs=1)


def test_the_percentile_box_holds_the_top_twentieth():
    rising = np.tile(np.arange(7.0), 7)
    assert percentile_box(rising, 224, 100)[1::2] == (0, 100)
    assert percentile_box(rising, 224, 100)[::2] == pytest.approx((212, 224), abs=3)
    x0, y0, x1, y1 = percentile_box(np.eye(49)[2 * 7 + 4], 700, 700)
    # A disc of a twentieth of the picture is 177 wide.
    assert ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0) == pytest.approx((450, 250, 177), abs=12)


def test_a_view_depends_on_its_seed_alone(kind):
    image = torch.randint(256, (3, 64, 64), dtype=torch.uint8)
    views = [VIEWS[kind](image, Random(seed)) for seed in range(12)]
    assert all(torch.equal(VIEWS[kind](image, Random(at)), each) for at, each in enumerate(views))
    assert len({each.numpy().tobytes() for each in views}) == 12
    assert {(each.shape, each.dtype) for each in views} == {(image.shape, image.dtype)}
