import functools
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.methods import (
    METHODS,
    anchors,
    attribute,
    attribute_batch,
    learned,
    prepare,
    refusal,
)
from protolens.audit.methods.anchor_search import Search, draw, kl_bound
from protolens.audit.methods.fgvis import BoundedByFirstPass
from protolens.audit.methods.inpainter import Inpainter, inpainter, random_masks
from protolens.audit.methods.perturbation import superpixels
from protolens.audit.methods.rectified import as_features, rectified
from protolens.audit.methods.relu_rules import PositiveShares
from protolens.audit.subject import Subject, Target, as_image
from protolens.schemas.errors import UserError
from protolens.training.runs import Run
from tests.audit import planted
from tests.audit.planted import job_for, points_at

RED, RED_MASK = planted.draw("red", 2000, (40, 8))
GREEN, GREEN_MASK = planted.draw("green", 2001, (8, 36))


def blurring(planted_run, smoothing=True):
    run = Run.open(planted_run("tesnet"))
    run.network.backbone.smoothing = smoothing
    return Subject(run)


@pytest.fixture(scope="module")
def red_map(subject):
    """A method's first map of the red square, and the calls that it made for that."""

    @functools.cache
    def explain(name):
        prepare(name, job := job_for(subject, RED))
        subject.calls.clear()
        return attribute(name, job).map, subject.passes(), subject.calls.total()

    return explain


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_every_method_but_random_finds_the_planted_square(subject, red_map, name):
    green = attribute(name, job_for(subject, GREEN)).map
    assert points_at(red_map(name)[0], RED_MASK) == (name != "random")
    assert points_at(green, GREEN_MASK) == (name != "random")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("meaningful-perturbation", {"fill": "constant"}),
        ("meaningful-perturbation", {"fill": "noise"}),
        ("fido", {"objective": "sdr"}),
    ],
)
def test_each_variant_differs_and_finds_the_square(subject, red_map, name, settings):
    values = attribute(name, job_for(subject, RED, **settings)).map
    assert points_at(values, RED_MASK)
    assert not torch.allclose(values, red_map(name)[0])


@pytest.mark.parametrize(
    "name",
    [
        *("prototype", "occlusion", "lime", "shap", "meaningful-perturbation", "sdr", "fgvis"),
        *("lrp", "deeplift", "cam"),
    ],
)
def test_a_named_class_gets_its_own_square(subject, name):
    both = np.where(GREEN_MASK[..., None], GREEN, RED)
    for label, mask in (("red", RED_MASK), ("green", GREEN_MASK)):
        job = job_for(subject, both, Target("class", subject.record.labels.index(label)))
        if name == "sdr":
            job = replace(job, predicted=0)
        assert points_at(attribute(name, job).map, mask), label


@pytest.mark.parametrize("name", ["prototype", "occlusion", "deeplift", "anchors"])
def test_a_prototype_is_explained_by_its_match(subject, name):
    similarities = subject.match(subject.features(as_image(RED))).similarities[0]
    owned = subject.head.owned[subject.record.labels.index("red")]
    target = Target("prototype", int(similarities.where(owned, -1).argmax()))
    assert points_at(attribute(name, job_for(subject, RED, target)).map, RED_MASK)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_a_method_keeps_to_its_budget_and_to_its_seed(subject, red_map, name):
    job, (first, spent, calls) = job_for(subject, RED), red_map(name)
    budget = METHODS[name].budget(job.effort)
    assert spent == budget or (name == "anchors" and spent.total == spent.forward <= budget.forward)
    if budget.forward > 16:
        assert spent.forward / calls > 6
    assert torch.equal(first, attribute(name, job).map)


@pytest.mark.parametrize("name", ["meaningful-perturbation", "fido", "fgvis"])
def test_a_mask_does_not_depend_on_the_others_in_its_batch(subject, red_map, name):
    jobs = [job_for(subject, GREEN, seed=5), job_for(subject, RED)]
    green, red = (each.map for each in attribute_batch(name, jobs))
    assert points_at(green, GREEN_MASK)
    assert (red - red_map(name)[0]).abs().mean() < 0.02 * red.mean()


@pytest.mark.parametrize("name", ["shap", "deeplift"])
def test_shap_and_deeplift_sum_to_the_score_difference(subject, tree_subject, planted_run, name):
    for each in (subject, tree_subject, blurring(planted_run)):
        job = job_for(each, RED, Target("class", 1))
        difference = job.score(job.image) - job.score(each.grey.expand_as(job.image))
        assert abs(difference) > 0.01
        assert attribute(name, job).map.sum() == pytest.approx(float(difference), rel=2e-3)


def test_lrp_conserves_relevance(planted_run):
    plain = [Subject(Run.open(planted_run(kind))) for kind in ("tesnet", "prototree")]
    for each in map(planted.without_inner_biases, (*plain, blurring(planted_run))):
        job = job_for(each, RED, Target("class", 1))
        features = each.features(job.image)
        relevance = job.score(job.image) - each.read_score(0 * features, job.target)
        assert abs(relevance) > 0.01
        assert attribute("lrp", job).map.sum() == pytest.approx(float(relevance), rel=2e-3)


def test_the_z_plus_rule_shares_by_positive_contributions():
    layer = nn.Conv2d(4, 1, 1).requires_grad_(False)
    layer.weight[0, :, 0, 0], layer.bias[0] = torch.tensor([1.0, 3, -2, -4]), 6
    inputs = torch.tensor([1.0, 1, 1, -1]).view(1, 4, 1, 1).requires_grad_()
    output = PositiveShares(layer)(inputs)
    output.backward()
    assert output.item() == 12
    assert (inputs * inputs.grad).flatten().tolist() == pytest.approx([1.5, 4.5, 0, 6])


@pytest.mark.parametrize("smoothing", [False, True])
def test_the_rewritten_backbone_computes_the_same(planted_run, smoothing):
    subject = blurring(planted_run, smoothing)
    image = as_image(RED)
    cells = as_features(rectified(subject)(subject.as_views(image)[0]))
    torch.testing.assert_close(cells, subject.features(image), atol=1e-4, rtol=1e-4)


def test_the_relu_rules_differ_from_each_other_and_from_the_gradient(red_map):
    names = "saliency", "smoothgrad", "deconvnet", "guided-backprop"
    maps = torch.stack([red_map(name)[0].flatten() for name in names])
    assert (maps.corrcoef() - torch.eye(4)).max() < 0.98


def test_saliency_is_the_scores_gradient(subject):
    job = job_for(subject, RED)
    image = job.image.clone().requires_grad_()
    scores = subject.network(255 * image.permute(0, 2, 3, 1))["scores"]
    (gradient,) = torch.autograd.grad(scores.max(), image)
    torch.testing.assert_close(attribute("saliency", job).map, gradient[0].abs().amax(0))


@pytest.mark.parametrize("activation", [nn.ReLU(inplace=True), nn.GELU()])
def test_fgvis_blocks_units_outside_their_original_activation(activation):
    inputs, bounded = torch.tensor([1.0, 3.0, -1.0, 1.0], requires_grad=True), BoundedByFirstPass()
    with bounded:
        activation(torch.tensor([2.0, 2.0, 2.0, -1.0]))
    with bounded:
        activation(inputs.clone()).sum().backward()
    assert inputs.grad.bool().tolist() == [True, False, False, False]


def test_the_models_own_map_sums_to_its_score(subject):
    job = job_for(subject, RED)
    score = float(job.score(job.image))
    assert attribute("prototype", job).map.sum() == pytest.approx(score, rel=1e-4)


def test_a_trees_own_map_holds_the_present_steps_of_the_hard_path(tree_subject):
    for colour in planted.COLOURS:
        pixels = planted.draw(colour, 2002)[0]
        outputs = tree_subject.network(torch.tensor(pixels)[None])
        present = float(
            tree_subject.head.closest(outputs["similarities"])[outputs["path"] > 0].sum()
        )
        result = attribute("prototype", job_for(tree_subject, pixels))
        assert result.map.sum() == pytest.approx(present, rel=1e-4)
        assert bool(result.caution) == (present == 0)


def test_an_anchors_precision_holds_on_fresh_samples(subject):
    job = job_for(subject, RED)
    result, regions = attribute("anchors", job), superpixels(job.image, anchors.REGIONS)
    assert result.caution is None
    anchor, total = tuple(regions[result.map > 0].unique().tolist()), int(regions.max()) + 1
    torch.manual_seed(99)
    holds = anchors.holds(job, regions)
    assert holds(draw(anchor, 300, total)).float().mean() >= 0.95
    assert holds(draw((), 100, total)).float().mean() < 0.9


def test_the_anchor_search_finds_the_smallest_rule_and_admits_failure():
    torch.manual_seed(0)
    found = Search(lambda kept: kept[:, 3] & kept[:, 7], 12, 600).run()
    assert (sorted(found.regions), found.proven) == ([3, 7], True)
    assert not Search(lambda kept: torch.rand(len(kept)) < 0.8, 12, 600).run().proven
    assert kl_bound(1.0, 45, np.log(10), 0) == pytest.approx(0.95, abs=1e-3)


def test_anchors_refuses_a_class_that_was_not_predicted(subject):
    with pytest.raises(UserError, match="not the prediction"):
        attribute("anchors", job_for(subject, RED, Target("class", 0)))


def test_the_inpainter_learns_and_never_sees_what_is_hidden(subject):
    trained = inpainter(job_for(subject, RED))
    torch.manual_seed(1)
    images = torch.cat([as_image(planted.draw("red", seed)[0]) for seed in range(3000, 3032)])
    masks = nn.functional.interpolate(random_masks(32), planted.SIZE)
    assert torch.equal(trained(images, masks), trained(images * masks, masks))
    errors = [
        ((each(images, masks) - images) * (1 - masks)).abs().mean()
        for each in (trained, Inpainter())
    ]
    assert errors[0] < errors[1]


def test_a_helper_is_cached_for_its_own_weights_only(subject, planted_run):
    expected = attribute("cxplain", job_for(subject, RED)).map
    again = Subject(Run.open(planted_run("tesnet")))
    assert torch.equal(attribute("cxplain", job_for(again, RED)).map, expected)
    assert again.passes().total == 1
    other = again.with_shuffled_weights()
    prepare("cxplain", job_for(other, RED))
    assert 100 < other.passes().total <= learned.METHODS[0].training(0.3).total


def test_relu_rules_refuse_a_hidden_operation_that_they_do_not_cover(planted_run):
    class Gate(nn.Module):
        def forward(self, inputs):
            return inputs * inputs.sigmoid()

    subject = Subject(Run.open(planted_run("tesnet")))
    subject.network.backbone.model.layer3 = Gate()
    assert "uses sigmoid" in refusal("lrp", subject)
    assert "uses sigmoid" in refusal("deconvnet", subject)
