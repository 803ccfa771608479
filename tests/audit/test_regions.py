"""The audit of a model that encodes chosen regions, each alone."""

import pytest
import torch

from protolens.audit.annotations import Masks
from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.methods import METHODS, attribute, prepare
from protolens.audit.metrics import misalignment
from protolens.audit.metrics.prototypes import score_prototypes
from protolens.audit.placing import box_of
from protolens.audit.sample import Sampler
from protolens.audit.subject import Subject, Target, as_image
from protolens.data.listing import list_photos
from protolens.schemas.audit import Settings
from protolens.training.models.network import NEVER
from protolens.training.runs import Run
from tests.audit.planted import COLOURS, SIZE, job_for, opened, points_at, without_inner_biases
from tests.audit.test_methods import RED, RED_MASK


@pytest.fixture(scope="module")
def sealed(planted_run):
    return opened(planted_run("tesnet", regions=True))


def unseen(subject, image):
    outside, regions = torch.ones(subject.size, subject.size, dtype=bool), subject.regions(image)[0]
    for cell in range(len(regions) - 1):
        x0, y0, x1, y1 = box_of(subject, cell, regions)
        outside[y0:y1, x0:x1] = False
    return outside


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_every_method_but_random_finds_the_square_within_its_budget(sealed, name):
    job = job_for(sealed, RED)
    prepare(name, job)
    sealed.calls.clear()
    values = torch.nn.functional.adaptive_avg_pool2d(attribute(name, job).map[None], SIZE)[0]
    if name == "prototype":
        assert values[RED_MASK].quantile(0.1) > 0.9 * values.max() > 100 * values.median()
    else:
        assert points_at(values, RED_MASK) == (name != "random")
    assert sealed.passes().total <= METHODS[name].budget(job.effort).total


@pytest.mark.parametrize("wide", [False, True])
def test_the_audit_computes_what_the_network_does(run_of, kind, photo, wide):
    subject = opened(run_of(kind), wide)
    pixels = subject.decode(photo.read_bytes()).pixels
    image, outputs = as_image(pixels), subject.network(torch.tensor(pixels)[None])
    assert torch.equal(subject.regions(image), outputs["regions"])
    for regions in (None, outputs["regions"]):
        features, probed = subject.features(image, regions=regions), subject.probe(image, regions)
        looks = subject.looks(features)
        assert (int(looks) == features.shape[1]) == wide
        assert probed.flatten(2).any(2).sum() == looks
        for given in ((features,), (features, looks), (features, int(looks)), (probed,)):
            found = subject.match(*given).similarities
            torch.testing.assert_close(found, outputs["similarities"], atol=1e-4, rtol=0)


def test_only_regions_that_are_looked_at_and_have_changed_are_encoded(planted_run):
    subject, encoded = opened(planted_run("tesnet", regions=True)), []
    job = job_for(subject, RED)
    regions = subject.regions(job.image)
    subject.encoder.register_forward_hook(lambda _, views, __: encoded.append(len(views[0])))
    first = subject.probe(job.image, regions)
    assert sum(encoded) == int(subject.looks(first)) < regions.shape[1]
    encoded.clear()
    assert torch.equal(subject.probe(job.image * ~unseen(subject, job.image), regions), first)
    assert not encoded
    x, y = regions[0, 0, :2].tolist()
    job.image[0, 0, y, x] += 1e-3
    subject.probe(job.image, regions)
    assert encoded


def test_a_look_that_is_not_taken_is_not_encoded_and_gets_nothing(planted_run):
    subject = opened(planted_run("tesnet", regions=True))
    subject.network.look_on_below.fill_(NEVER)
    job = job_for(subject, RED)
    assert subject.probe(job.image).flatten(2).any(2).tolist() == [[True, False, False]]
    x0, y0, x1, y1 = box_of(subject, 0, subject.regions(job.image)[0])
    for name in ("prototype", "lrp", "deeplift", "cam", "saliency"):
        sizes = attribute(name, job).map.abs()
        assert sizes[y0:y1, x0:x1].sum() > 0.99 * sizes.sum(), name


def test_a_changed_image_gets_its_regions_chosen_again(sealed):
    job = job_for(sealed, RED)
    moved, before = job.image.flip(2, 3), job.score(job.image)
    held = sealed.features(moved, regions=sealed.regions(job.image))
    assert sealed.read_score(held, job.target) < 0.2 * before < 0.4 * job.score(moved)


@pytest.mark.parametrize(
    "name", ["saliency", "deconvnet", "guided-backprop", "lrp", "deeplift", "cam"]
)
def test_a_single_pass_gives_nothing_to_what_was_not_seen(sealed, name):
    job = job_for(sealed, RED)
    values = attribute(name, job).map
    assert values.any()
    assert not values[unseen(sealed, job.image)].any()


@pytest.mark.parametrize("wide", [False, True])
def test_the_additive_maps_keep_their_sums(planted_run, kind, wide):
    subject = without_inner_biases(opened(planted_run(kind, regions=True), wide))
    # Each of three colours has its corner, and only the wide look holds them all.
    three = RED.copy()
    three[-16:, :16], three[-16:, -16:] = COLOURS["green"], COLOURS["blue"]
    if wide and kind == "tesnet":
        assert 2 in subject.match(subject.features(job_for(subject, three).image)).cells
    for job in (job_for(subject, three, Target("class", index)) for index in range(3)):
        score, features = job.score(job.image), subject.features(job.image)
        sums = {
            "deeplift": score - job.score(subject.grey.expand_as(job.image)),
            "lrp": score - subject.read_score(0 * features, job.target),
        }
        for name, expected in sums.items():
            values = attribute(name, job).map
            # LRP leaves a little of each share to the first layer's bias, and shares can cancel.
            slack = 5e-3 * float(values.abs().sum()) if name == "lrp" else 0
            assert values.sum() == pytest.approx(float(expected), rel=2e-3, abs=max(slack, 1e-3))


def test_the_models_own_map_is_the_served_explanation(run_of, model, kind, photo):
    subject, reply = Subject(Run.open(run_of(kind))), model.predict(photo.read_bytes())
    values = attribute("prototype", job_for(subject, subject.decode(photo.read_bytes()).pixels)).map
    if kind == "tesnet":
        assert values.sum() == pytest.approx(reply.explanation.score, abs=0.1)
    else:
        present = [step.similarity for step in reply.explanation.steps if step.present]
        assert values.sum() == pytest.approx(sum(present), abs=0.03)


def test_a_change_outside_seen_sways_the_choice_and_the_label_but_no_similarity(
    run_of, drawn, monkeypatch
):
    subject = Subject(Run.open(run_of("tesnet")))
    cases = Sampler(subject, list_photos(drawn / "images")).at_random(8)
    scores, changes = score_prototypes(subject, cases[:1], cases, None, Settings(effort=0.2))
    assert [each.similarity_change.mean for _, each in changes] == [0, 0, 0]
    assert changes.aimed.box_dropped.mean > 0
    assert max(each.label_changed.mean for _, each in changes) > 0
    assert scores.location_change.mean > 0

    # The measure can fail: it does once the change leaks into the boxes.
    monkeypatch.setattr(misalignment, "box_of", lambda *_: (0, 0, 1, 1))
    _, leaking = score_prototypes(subject, cases[:1], cases[:1], None, Settings(effort=0.2))
    assert all(each.similarity_change.mean > 0 for _, each in leaking)


def test_a_regions_centre_stands_for_its_peak(sealed, planted):
    cases = Sampler(sealed, list_photos(planted / "images")).by_class(2, 30)
    masks = Masks(planted / "masks", planted / "images")
    scores, _ = score_prototypes(sealed, cases, cases[:2], masks, Settings(effort=0.1))
    assert scores.consistency.mean == 1
    assert scores.distinctiveness.mean == 0
