"""The rule-based methods on a vision transformer in sealed regions, as the default models are."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from torch import nn

from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.methods import METHODS, attribute, refusal
from protolens.audit.methods.attention_rules import Conservative, Rescale
from protolens.audit.subject import Target, as_image
from protolens.schemas.errors import UserError
from tests.audit.planted import COLOURS, SIZE, draw, job_for, opened, points_at

PLACES = {"red": (36, 16), "green": (12, 34)}


@pytest.fixture(scope="module")
def vit(run_of):
    """Class k's prototypes rise with the area of colour k in a view, and every look is taken."""
    subject = opened(run_of("tesnet"), wide=True)
    head, colours = subject.head, torch.tensor(list(COLOURS.values())) / 255
    # Views of the whole photo, and of windows that enlarge or cut the square.
    generator, pictures = np.random.default_rng(0), []
    for seed, colour in enumerate([None, *COLOURS] * 100):
        side = int(generator.integers(20, SIZE + 1))
        x, y = generator.integers(0, SIZE - side + 1, 2).tolist()
        window = Image.fromarray(draw(colour, seed)[0]).crop((x, y, x + side, y + side))
        pictures.append(as_image(np.array(window.resize((subject.view_size,) * 2))))
    pictures = torch.cat(pictures)
    near = (pictures[:, None] - colours[..., None, None]).abs().amax(2) < 0.2
    wanted = torch.cat([near.float().mean((2, 3)), torch.full((len(pictures), 1), 0.3)], 1)
    features = subject.network.backbone.each_alone(subject.pixels(pictures)[None])[0]
    readout = Ridge(1, fit_intercept=False).fit(features, wanted).coef_
    head.addon.centre.zero_()
    head.addon.whiten.copy_(torch.eye(features.shape[1]))
    head.addon.linear.weight.zero_()[:4] = torch.tensor(readout)
    own = torch.eye(head.vectors.shape[1])[[0, 1, 2, 4]]  # The fourth class matches nothing.
    head.vectors.copy_(own.repeat_interleave(len(head.vectors) // 4, 0))
    return subject


@pytest.mark.parametrize("name", ["lrp", "deeplift", "cam"])
def test_each_class_gets_its_own_planted_square(vit, name):
    (red, red_mask), (green, green_mask) = (draw(each, 7, PLACES[each]) for each in PLACES)
    both = np.where(green_mask[..., None], green, red)
    for colour, mask in (("red", red_mask), ("green", green_mask)):
        job = job_for(vit, both, Target("class", list(COLOURS).index(colour)))
        vit.calls.clear()
        values = nn.functional.adaptive_avg_pool2d(attribute(name, job).map[None], SIZE)[0]
        assert points_at(values, mask), colour
        assert vit.passes() == METHODS[name].budget(job.effort)


def test_fgvis_keeps_mostly_the_planted_square(vit):
    """For a prototype, since a class would also gain by spoiling a rival's regions."""
    pixels, mask = draw("red", 7, PLACES["red"])
    column = int(vit.head.owned[list(COLOURS).index("red")].nonzero()[0])
    values = attribute("fgvis", job_for(vit, pixels, Target("prototype", column))).map
    assert points_at(nn.functional.adaptive_avg_pool2d(values[None], SIZE)[0], mask)


@pytest.mark.parametrize("wide", [False, True])
def test_deeplift_is_complete_and_lrp_loses_only_what_biases_keep(run_of, kind, photo, wide):
    subject = opened(run_of(kind), wide)
    job = job_for(subject, subject.decode(photo.read_bytes()).pixels)
    difference = float(job.score(job.image) - job.score(subject.grey.expand_as(job.image)))
    assert abs(difference) > 0.01
    assert attribute("deeplift", job).map.sum() == pytest.approx(difference, rel=2e-3)

    assert abs(attribute("lrp", job).findings["kept_by_biases"]) > 1e-3
    subject = opened(run_of(kind), wide)
    without_constants(subject.network.backbone.model)
    job = job_for(subject, subject.decode(photo.read_bytes()).pixels)
    features = subject.features(job.image)
    relevance = float(job.score(job.image) - subject.read_score(0 * features, job.target))
    assert abs(relevance) > 0.01
    assert attribute("lrp", job).map.sum() == pytest.approx(relevance, rel=2e-3)


def without_constants(model):
    for name, weights in model.named_parameters():
        if name.endswith(("bias", "pos_embed", "_token")):
            weights.zero_()


SMALL = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vit_small_patch14_reg4_dinov2", SMALL | {"init_values": 1.0}),
        ("vit_giant_patch14_reg4_dinov2", SMALL | {"init_values": 1.0}),  # with SwiGLU
        ("swin_tiny_patch4_window7_224", {"img_size": 32, "depths": (2, 1), "window_size": 4}),
        ("test_convnext", {"ls_init_value": 1.0}),
    ],
)
def test_the_rules_keep_the_output_and_the_sums_through_sharp_layers(name, options):
    torch.manual_seed(0)
    model = timm.create_model(name, **options).double().requires_grad_(False).eval()
    for weights in model.parameters():
        weights.add_(0.2 * torch.randn_like(weights))
    image, reference = (torch.randn(1, 3, 32, 32).double().requires_grad_() for _ in range(2))
    expected = model.forward_features(image.detach())
    readout, rules = torch.randn_like(expected), Rescale()
    with rules:
        before = model.forward_features(reference)
    with rules:
        after = model.forward_features(image)
    torch.testing.assert_close(after.detach(), expected)
    (gradient,) = torch.autograd.grad(after, image, readout)
    total, change = (gradient * (image - reference)).sum(), ((after - before) * readout).sum()
    torch.testing.assert_close(total, change, rtol=1e-6, atol=0)

    without_constants(model)
    with Conservative():
        output = model.forward_features(image)
    torch.testing.assert_close(output.detach(), model.forward_features(image.detach()))
    (gradient,) = torch.autograd.grad(output, image, readout)
    torch.testing.assert_close((gradient * image).sum(), (output * readout).sum())


def test_the_gamma_rule_favours_contributions_with_the_sign_of_their_sum():
    inputs = torch.tensor([[2.0, -1.0]], requires_grad=True)
    for sign in (1, -1):
        with Conservative():
            output = nn.functional.linear(inputs, sign * torch.tensor([[2.0, 1.0]]))
        (gradient,) = torch.autograd.grad(output, inputs)
        shares = sign * 3 * torch.tensor([[4 * 1.05, -1]]) / (4 * 1.05 - 1)
        torch.testing.assert_close(inputs.detach() * gradient, shares)


def test_only_the_relu_methods_decline_and_they_name_one_that_works(vit):
    declined = [name for name in METHOD_NAMES if refusal(name, vit)]
    assert declined == ["deconvnet", "guided-backprop"]
    for name in declined:
        with pytest.raises(UserError, match=r"test_vit.*Use smoothgrad"):
            attribute(name, job_for(vit, draw("red", 0)[0]))
