import numpy as np
import pytest
import torch
from PIL import Image

from protolens.audit.annotations import Masks
from protolens.audit.dissection import dissect, overlaps, thresholds
from protolens.audit.dream import dream, regularise
from protolens.audit.sample import Sampler
from protolens.audit.subject import Subject, Target
from protolens.audit.tcav import find_concepts, find_examples, judge, run_tcav
from protolens.data.listing import list_photos
from protolens.schemas.audit import Settings
from protolens.schemas.errors import UserError
from protolens.training.runs import Run
from tests.audit.planted import COLOURS


def write_patterns(folder, seed, colour=None):
    """Patches of any colours; with `colour`, four in ten are of that one."""
    generator = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    for number in range(30):
        patches = generator.integers(0, 256, (4, 4, 3), np.uint8)
        if colour:
            patches[generator.random((4, 4)) < 0.4] = COLOURS[colour]
        Image.fromarray(patches).resize((64, 64), 0).save(folder / f"{number}.png")


def test_tcav_finds_a_planted_concept_and_not_a_random_one(subject, tmp_path):
    write_patterns(tmp_path / "concepts/redness", 1, "red")
    write_patterns(tmp_path / "concepts/nothing", 2)
    write_patterns(tmp_path / "random", 3)
    concepts, others = find_concepts(tmp_path / "concepts"), find_examples(tmp_path / "random")
    result = run_tcav(subject, concepts, [Target("class", 2)], others, photos=12)
    tests = {each.concept: each for each in result.tests}
    assert tests["redness"].significant
    assert tests["redness"].score == 1
    assert tests["redness"].alignment > 0
    assert tests["redness"].separability > 0.9
    assert not tests["nothing"].significant


def test_tcav_is_rarely_fooled_by_a_random_set_or_by_a_concept_that_does_not_matter():
    generator, member, fooled = np.random.default_rng(0), np.arange(60) < 20, []
    gradients = {"class": np.eye(16)[0] + 0.1 * generator.normal(size=(10, 16))}
    for seed in range(40):
        features = generator.normal(size=(60, 16))
        features[member, 1] += 3 * (seed % 2)
        fooled.append(judge(features, member, gradients, "", 1, seed)[0].significant)
    assert np.mean(fooled) <= 0.1
    features[member, 0] -= 4
    (against,) = judge(features, member, gradients, "", 1, 0)
    assert (against.significant, against.score) == (True, 0)


def test_a_concept_needs_enough_examples(tmp_path):
    (tmp_path / "stripes").mkdir()
    with pytest.raises(UserError, match="stripes has 0 images"):
        find_concepts(tmp_path)


def test_dissection_thresholds_over_all_photos_and_sums_before_dividing():
    maps, masks = torch.zeros(10, 1, 10, 10), torch.zeros(10, 1, 10, 10, dtype=torch.bool)
    maps[0, 0, 0, :4], maps[1, 0, 0, 0], maps[2, 0, 0, :3] = 5, 4, 1
    masks[0, 0, 0, :4], masks[1, 0, 5, :5] = True, True
    assert thresholds(list(maps)).tolist() == [1]
    assert overlaps(list(maps), list(masks)).item() == pytest.approx(4 / 10)


def test_a_region_that_reaches_the_threshold_counts_whole():
    maps, masks = torch.zeros(4, 1, 10, 10), torch.zeros(4, 1, 20, 20, dtype=torch.bool)
    maps[0, 0, :5, :5], maps[1, 0, 5:, 5:], masks[0, 0, :10, :5] = 0.9, 0.8, True
    assert overlaps(list(maps), list(masks), flat=True).item() == pytest.approx(0.5)


def test_dissection_names_the_planted_prototypes(subject, planted, tmp_path):
    cases = Sampler(subject, list_photos(planted / "images")).at_random(12)
    for case in cases:
        file = tmp_path / subject.record.labels[case.truth] / case.name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((planted / "masks/square" / case.name).read_bytes())
    result = dissect(subject, cases, Masks(tmp_path, planted / "images"))
    for found, prototype in zip(result.prototypes, subject.record.prototypes, strict=True):
        assert (found.id, found.iou) == (prototype.id, found.ious[prototype.label])
        assert found.concept == (prototype.label if found.iou > 0.04 else None)
        assert [part for part, iou in found.ious.items() if iou] == [prototype.label]
    assert sum(each.concept is not None for each in result.prototypes) >= 20
    assert len(result.units) == 32


def test_a_dream_shows_the_planted_colour(planted_run):
    # The planted first layer is silent on grey, and this one is not.
    awake = Subject(Run.open(planted_run("tesnet")))
    awake.network.backbone.model.bn1.bias.zero_()
    for target, channel in ((Target("class", 2), 0), (Target("prototype", 10), 1)):
        picture, record = dream(awake, target, Settings(effort=0.2))
        assert record.score > record.start_score
        assert np.asarray(picture).mean((0, 1)).argmax() == channel
        assert record.predicted == ("red", "green")[channel]


def test_the_regularisers_shrink_smooth_and_thin_a_picture():
    x, gradient = torch.randn(2, 1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    plain, blurred = (regularise(x, gradient, each) for each in (False, True))
    assert 0.05 <= (plain == 0).float().mean() <= 0.1
    assert (plain.abs() < x.abs()).all()
    assert blurred.std() < 0.5 * plain.std()
