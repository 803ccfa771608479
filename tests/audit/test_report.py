"""`protolens report`, with the result opened in real Chromium."""

import base64
import functools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from protolens.audit.report import build_report
from protolens.audit.report.gallery import Cut, cut_all
from protolens.audit.report.held_out import examine, reliability
from protolens.audit.report.nearest import NEIGHBOURS, nearest_patches
from protolens.cli.main import main
from protolens.data.photos import Photos
from protolens.runtime.storage import file_hash
from protolens.schemas.run import Entry, RunRecord
from protolens.training.features.store import FeatureStore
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
    return run, FeatureStore(run.network.backbone, run.photos())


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
    page.click("#fold")
    page.locator(".case .reason a").last.click()
    expect(page.locator(".card:target")).to_be_in_viewport()
    assert fits_a_phone(page)


def test_neighbours_are_the_best_matches_outside_the_source_photo(run_of, kind):
    run, store = opened(run_of(kind))
    entries, nearest = run.record.photos("train"), nearest_patches(run, store)
    maps = run.network.head.match(store.load(entries).cells).maps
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


def test_pictures_keep_to_their_budget_even_when_they_are_noise(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png")
    entry = Entry(path="noise.png", hash=file_hash(tmp_path / "noise.png"), label="", split="train")
    cuts = [Cut(entry.hash), *(Cut(entry.hash, (0, 0, 0.2, 0.1 * n)) for n in range(1, 6))]
    pictures = cut_all(cuts * 2000, Photos(tmp_path), [entry])
    size = sum(len(base64.b64decode(each.uri.partition(",")[2])) for each in pictures.values())
    assert 2000 * size * 4 / 3 < 25e6
