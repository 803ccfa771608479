"""`protolens report`, with the result opened in real Chromium."""

import base64
import functools
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from protolens.audit.report import build_report
from protolens.audit.report.gallery import BUDGET, PHOTO_SIDE, Cut, cut_all
from protolens.audit.report.held_out import examine, reliability
from protolens.audit.report.nearest import NEIGHBOURS, Neighbour, nearest_patches
from protolens.audit.report.views import make_cards
from protolens.cli.main import main
from protolens.data.photos import Photos
from protolens.runtime.storage import file_hash
from protolens.schemas.run import Entry, RunRecord
from protolens.training.revision.naming import rename
from protolens.training.runs import Run
from tests.browser import MARKUP, chromium, fits_a_phone, watched_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, tmp_path):
    with watched_page(browser, tmp_path.as_uri()) as opened:
        yield opened


@functools.cache
def opened(folder):
    run = Run.open(folder)
    return run, run.store(run.photos())


def mislabelled(run):
    """With names that are markup, and every validation photo filed under the first class."""
    fields = run.record.model_dump_json()
    for label in run.record.labels:
        fields = fields.replace(f'"{label}"', '"' + (label + MARKUP).replace('"', '\\"') + '"')
    record = RunRecord.model_validate_json(fields)
    manifest = [
        each.model_copy(update={"label": record.labels[0]}) if each.split == "val" else each
        for each in record.manifest
    ]
    changed = replace(run, record=record.model_copy(update={"manifest": manifest}))
    return rename(changed, {record.prototypes[0].id: MARKUP})


def test_the_command_writes_one_whole_report(page, run_of, kind, tmp_path, capsys):
    record, out = opened(run_of(kind))[0].record, tmp_path / "new/report.html"
    command = ["report", str(run_of(kind)), "--out", str(out)]
    assert main(command) == 0
    assert "holds whole training" in capsys.readouterr().err
    assert main(command) == 1
    assert list(out.parent.iterdir()) == [out]

    page.goto(out.as_uri())
    expect(page.locator("header")).to_contain_text("holds whole training")
    expect(page.locator("#accuracy")).to_have_text(f"{record.stages[-1].accuracy:.1%}")
    expect(page.locator("#stages tr")).to_have_count(len(record.stages) + 2)
    expect(page.locator("#seen")).to_contain_text("saw each box alone")
    expect(page.locator("#marks")).to_have_count(0)
    page.click("#unfold")
    expect(page.locator(".card:visible")).to_have_count(len(record.prototypes))
    expect(page.locator(".card img")).to_have_count((2 + NEIGHBOURS) * len(record.prototypes))
    page.evaluate(
        "Promise.all([...document.images].map(each => (each.loading = 'eager', each.decode())))"
    )
    assert fits_a_phone(page)

    page.click("#fold")
    expect(page.locator(".card:visible")).to_have_count(0)
    page.fill("#search", record.labels[2].upper()[:-1])
    shown = page.locator("[data-label]:visible").evaluate_all(
        "all => all.map(e => e.dataset.label)"
    )
    assert set(shown) == {record.labels[2]}
    expect(page.locator(".card:visible").first).to_be_visible()
    page.fill("#search", "no such class")
    expect(page.locator("#found")).to_have_text("0 classes match")


def test_mistakes_are_explained_and_names_stay_text(page, run_of, kind, tmp_path):
    run, store = opened(run_of(kind))
    run, out = mislabelled(run), tmp_path / "report.html"
    out.write_text(build_report(run, run.photos(), MARKUP), encoding="utf-8")
    mistakes = examine(run, store).mistakes
    chances = [each.reply.probability for each in mistakes]
    assert chances == sorted(chances, reverse=True)

    page.goto(out.as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(f"#prototype-{run.record.prototypes[0].id} bdi")).to_have_text(MARKUP)
    expect(page.locator(".case .wrong")).to_have_text([each.reply.label for each in mistakes])
    expect(page.locator("#confusions")).to_contain_text(mistakes[0].reply.label)
    expect(page.locator(".suspects .likelier").first).to_contain_text(MARKUP)
    expect(page.locator("#review h3").nth(1)).to_contain_text(MARKUP)
    reviewed = examine(run, store).review.reviewed
    expect(page.locator("#error-trade .in-use")).to_contain_text(f"{reviewed:.1%}")
    first = page.locator(".case").first
    shown = mistakes[0].reply.explanation.matches[: first.locator(".reason").count()]
    assert len({each.seen for each in shown[:3]}) <= first.locator(".box").count() <= 3
    page.click("#fold")
    page.locator(".case .reason a").last.click()
    expect(page.locator(".card:target")).to_be_in_viewport()
    assert fits_a_phone(page)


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


def test_pictures_keep_to_their_budget_even_when_they_are_noise(run_of, tmp_path):
    """For 2,000 cards of a tree, each of which is also on its question's line."""
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), dtype=np.uint8)
    entry, record = photo_entry(tmp_path / "noise.png", noise), opened(run_of("tesnet"))[0].record
    prototype = record.prototypes[0].model_copy(update={"source": entry.hash})
    nearest = {prototype.id: [Neighbour(entry, 0, prototype.corners, 0)] * NEIGHBOURS}
    [card] = make_cards(record.model_copy(update={"prototypes": [prototype]}), nearest).values()
    cuts = [*card.cuts(), card.thumbnail]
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
