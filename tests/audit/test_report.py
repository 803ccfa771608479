"""What the report is made of."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from protolens.audit.prototype_scores import speaks_for
from protolens.audit.report import build_report
from protolens.audit.report.gallery import BUDGET, PHOTO_SIDE, Cut, cut_all
from protolens.audit.report.held_out import examine, reliability
from protolens.audit.report.nearest import NEIGHBOURS, nearest_patches
from protolens.audit.report.traffic import follow
from protolens.audit.report.views import make_cards
from protolens.data.photos import Photos
from protolens.runtime.storage import file_hash
from protolens.schemas.run import Entry
from protolens.training.loop.validation import outputs_of
from protolens.training.runs import Run
from tests.audit.reports import doubled, mislabelled, opened


def test_neighbours_are_the_best_matches_outside_the_source_photo(run_of, kind):
    run, store = opened(run_of(kind))
    entries, nearest = run.record.photos("train"), nearest_patches(run, store)
    maps = run.network.head.match(store.load(entries).cells[:, :-1]).maps
    for column, prototype in enumerate(run.record.prototypes):
        others = [index for index, each in enumerate(entries) if each.hash != prototype.source]
        best = maps[others, :, column].amax(1).topk(NEIGHBOURS).values.tolist()
        found = nearest[prototype.id]
        assert [each.similarity for each in found] == pytest.approx(best, abs=1e-4)
        there = [float(maps[entries.index(each.entry), each.cell, column]) for each in found]
        assert there == pytest.approx(best, abs=1e-4)


def test_each_photo_is_followed_to_the_leaf_that_the_model_gives_it(run_of):
    run, store = opened(run_of("prototree"))
    entries = run.record.photos("train")
    [traffic] = follow(run, store, entries)
    leaves = outputs_of(run.network, store, entries)["leaf"].tolist()
    assert all(entry in traffic.arrivals[leaf] for entry, leaf in zip(entries, leaves, strict=True))
    assert len(traffic.visits[0, True] + traffic.visits[0, False]) == len(entries)
    for node in traffic.tree.nodes:
        for title, example in traffic.examples(node, set(), store).items():
            assert (example.similarity > node.threshold) == title.endswith("yes")


def test_an_ensemble_s_prototypes_each_speak_for_their_member_s_classes(run_of, kind):
    run = opened(run_of(kind))[0]
    alone = speaks_for(run.network.head)
    assert alone.shape == (len(run.record.labels), len(run.record.prototypes))
    assert alone.any(0).all()
    assert np.array_equal(speaks_for(doubled(run).network.head), np.tile(alone, 2))


def test_reliability_sets_probability_beside_accuracy():
    bins = reliability(np.array([0.52, 0.58, 1.0]), np.array([True, False, True]))
    assert np.array(bins) == pytest.approx(np.array([(0.55, 0.5, 2), (1, 1, 1)]))


def test_a_mistake_is_explained_as_the_bundle_would(run_of, model, kind):
    run, store = opened(run_of(kind))
    for entry, reply in examine(mislabelled(run), store).mistakes[:3]:
        served = model.predict(store.photos.read(entry)).explanation.matches
        assert {each.seen for each in reply.explanation.matches} == {each.seen for each in served}


def test_a_card_shows_the_patch_that_the_record_names(run_of):
    run, store = opened(run_of("tesnet"))
    photo = store.photos.decode(run.record.photos("train")[0], 1)
    for card in make_cards(run.record, nearest_patches(run, store)).values():
        drawn = np.multiply(card.region, (photo.width, photo.height) * 2)
        assert drawn == pytest.approx(card.prototype.seen, abs=2)


def test_a_model_that_sees_photos_whole_says_so(planted_run, kind):
    run = Run.open(planted_run(kind))
    assert "The model saw the whole photo" in build_report(mislabelled(run), run.photos(), "")


def photo_entry(file, pixels):
    Image.fromarray(pixels).save(file)
    return Entry(path=file.name, hash=file_hash(file), label="", split="train")


def bytes_of(picture):
    return base64.b64decode(picture.uri.partition(",")[2])


def test_pictures_keep_to_their_budget_even_when_they_are_noise(tmp_path):
    """For 2,000 cards, each of six pictures."""
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), dtype=np.uint8)
    entry = photo_entry(tmp_path / "noise.png", noise)
    cuts = [Cut(entry.hash, (0, 0, 0.4, 0.4))] * (1 + NEIGHBOURS) + [Cut(entry.hash, side=256)]
    pictures = cut_all(cuts * 2000, Photos(tmp_path), [entry])
    assert 2000 * sum(len(bytes_of(pictures[cut])) for cut in cuts) <= BUDGET


def test_a_sliver_of_a_photo_can_be_shown(tmp_path):
    entry = photo_entry(tmp_path / "thin.png", np.zeros((1, 2000, 3), np.uint8))
    [picture] = cut_all([Cut(entry.hash, side=PHOTO_SIDE)], Photos(tmp_path), [entry]).values()
    assert (picture.width, picture.height) == (PHOTO_SIDE, 1)


def test_deep_photos_are_shown_at_the_runs_levels(tmp_path):
    entry = photo_entry(tmp_path / "deep.png", np.tile(np.uint16([1000, 2000]).repeat(20), (40, 1)))
    photos = Photos(tmp_path, (0, 4000))
    [picture] = cut_all([Cut(entry.hash)], photos, [entry]).values()
    shown = np.asarray(Image.open(io.BytesIO(bytes_of(picture))))
    assert shown[20, [5, 35], 0] == pytest.approx([64, 128], abs=4)
