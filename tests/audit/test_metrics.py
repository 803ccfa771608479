import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from protolens.audit.annotations import Masks
from protolens.audit.metrics.contest import Contest, summarise
from protolens.audit.metrics.intervals import mean_of, share_of
from protolens.audit.metrics.measures import Curves, coarse, points_at, rank_correlation, ranks
from protolens.audit.metrics.misalignment import lower, protected_box
from protolens.audit.metrics.prototypes import score_prototypes
from protolens.audit.overlays import resample
from protolens.audit.sample import Case, Sampler
from protolens.audit.subject import Subject, Target, as_image
from protolens.data.listing import list_photos
from protolens.schemas.audit import Settings
from protolens.schemas.errors import UserError
from protolens.training.runs import Run
from tests.audit.planted import SIZE, draw, job_for

RED, MASK = draw("red", 2000, (40, 8))


def test_deletion_and_insertion_reward_the_true_map(subject):
    # A square this small is weakened by the blur.
    pixels, mask = draw(None, 2000)[0], np.zeros((SIZE, SIZE), bool)
    mask[13:20, 45:52] = True
    pixels[mask] = RED[MASK][0]
    curves, truth = Curves(job_for(subject, pixels)), coarse(torch.tensor(mask).float())
    deletion, insertion = curves.areas(ranks(truth, 0))
    wrong_deletion, wrong_insertion = curves.areas(ranks(-truth, 0))
    assert deletion < 0.45 < 0.9 < wrong_deletion
    assert insertion > 0.9 > wrong_insertion


def test_a_flat_map_is_not_read_from_the_top():
    firsts = {int(ranks(coarse(torch.full((50, 50), 0.3)), seed).argmin()) for seed in range(9)}
    assert len(firsts) > 5


def test_pointing_allows_fifteen_pixels():
    values, region = torch.zeros(28, 28), np.zeros((224, 224), bool)
    values[2, 10] = 1
    for column, hit in ((84 + 15, True), (84 + 16, False)):
        region[:] = False
        region[20, column] = True
        assert points_at(ranks(values, 0), region) == hit


def test_rank_correlation_ignores_scale_and_a_flat_map_agrees_with_nothing():
    values = torch.arange(16.0).view(4, 4)
    assert rank_correlation(values, values**3) == pytest.approx(1)
    assert rank_correlation(0 * values, 0 * values) == 0


def test_intervals_cover_the_truth_as_often_as_they_say():
    samples = np.random.default_rng(0).normal(size=(400, 5))
    covered = np.mean([each.low < 0 < each.high for each in map(mean_of, samples)])
    assert 0.92 < covered < 0.98
    assert share_of([True] * 10).low == pytest.approx(0.722, abs=1e-3)
    assert mean_of([3]).low is None


def test_the_contest_tells_a_true_method_from_chance(subject, planted):
    cases = Sampler(subject, list_photos(planted / "images")).at_random(8)
    masks = Masks(planted / "masks", planted / "images")
    contest = Contest(subject, cases, Settings(effort=0.2), 4, masks)
    tallies = {name: contest.run(name) for name in ("shap", "random")}
    shap, chance = (summarise(name, each, tallies["random"]) for name, each in tallies.items())
    assert shap.over_random.low > 0
    assert shap.pointing.mean == 1 > chance.pointing.mean
    assert abs(chance.stability.mean) < 0.2
    assert (shap.stability.count, shap.deletion.count, shap.passes.mean) == (4, 8, 80)


def test_shuffling_changes_a_copy_only(subject):
    job = job_for(subject, RED)
    before = job.score(job.image)
    assert abs(subject.with_shuffled_weights().score(job.image, job.target) - before) > 1
    assert job.score(job.image) == before


def test_planted_prototypes_are_consistent_and_local(subject, planted):
    cases = Sampler(subject, list_photos(planted / "images")).by_class(2, 30)
    masks = Masks(planted / "masks", planted / "images")
    scores, outside = score_prototypes(subject, cases, cases[:2], masks, Settings(effort=0.1))
    assert outside is None
    assert (scores.photos, scores.classes, scores.consistency.count) == (8, 2, 20)
    assert scores.consistency.mean == scores.stability.mean == 1
    # A class's planted prototypes are all the same.
    assert scores.distinctiveness.mean == 0
    assert abs(scores.activation_change.mean) < 0.02


def test_misalignment_moves_only_free_pixels_and_within_its_budget(subject):
    image, target, free = as_image(RED), Target("prototype", 20), torch.zeros(SIZE, SIZE)
    free[:18] = 1
    changed = lower(subject, image, lambda each: subject.score(each, target), free, effort=0.25)
    assert subject.score(changed, target) < 0.95 * subject.score(image, target)
    assert torch.equal(changed[..., 18:, :], image[..., 18:, :])
    assert ((changed - image).abs() / subject.spread).max() == pytest.approx(0.4, abs=1e-4)
    heat = np.zeros((224, 224))
    heat[100:160, 0:60] = 1
    assert protected_box(heat).sum() == 80 * 70


def test_a_transformer_that_sees_photos_whole_depends_on_distant_pixels(drawn, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/version-1.tar.xz") as archive:
        wanted = (each for each in archive if "runs/tesnet" in each.name)
        archive.extractall(tmp_path, wanted, filter="data")
    subject = Subject(Run.open(tmp_path / "runs/tesnet"))
    photos = sorted(drawn.glob("images/test/*/000.jpg"))[:2]
    cases = [Case(each.name, each, 0, subject.decode(each.read_bytes())) for each in photos]
    scores, _ = score_prototypes(subject, cases, cases, None, Settings(effort=0.2))
    assert scores.activation_change.mean > 0


def test_training_photos_are_never_sampled(subject, planted):
    sampler = Sampler(subject, list_photos(planted / "images/train"))
    held_out = {each.path.removeprefix("train/") for each in subject.record.photos("val")}
    assert {case.name for case in sampler.at_random(100)} == held_out
    with pytest.raises(UserError, match="masks or keypoints"):
        Sampler(subject, list_photos(planted / "images"), annotated=lambda _: False)


@pytest.mark.parametrize("size", [(500, 375), (7, 300), (1, 1)])
def test_resampling_keeps_the_sum_of_a_signed_map(size):
    values = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    result = resample(values, *size, keep_sum=True)
    assert result.shape == size[::-1]
    assert result.sum(dtype=float) == pytest.approx(values.sum(), abs=1e-2)
