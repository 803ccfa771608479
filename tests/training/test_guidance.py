"""Masks, a normal class, and going on from an earlier run."""

import shutil

import numpy as np
import pytest
from PIL import Image

import protolens
from protolens.cli.main import main
from protolens.data.marking import Marking
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry
from protolens.training.features.photo_cache import PhotoCache
from protolens.training.recipes import to_toml
from protolens.training.runs import Run
from tests.support import spotted, tiny_recipe

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255), "good": None}


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    """Half of the spots have a mask."""
    folder = tmp_path_factory.mktemp("spots")
    for seed, label in enumerate([*COLOURS] * 20):
        picture, mask = spotted(COLOURS[label], seed, 44)
        for name, each in ((f"photos/{label}/{seed}", picture), (f"masks/x/{label}/{seed}", mask)):
            if each is picture or (seed % 2 and COLOURS[label]):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                each.save(folder / f"{name}.png")
    return folder


def test_prototypes_come_from_masks_and_the_normal_class_has_none(spots, kind, tmp_path):
    (tmp_path / "tiny.toml").write_text(to_toml(tiny_recipe(kind, epochs=6)))
    options = {"masks": spots / "masks", "normal": "good", "recipe": tmp_path / "tiny.toml"}
    run = protolens.train(spots / "photos", out=tmp_path / "run", **options)
    paths = {entry.hash: entry.path for entry in run.record.manifest}
    assert {each.label for each in run.record.prototypes} == {"red", "blue"}
    for each in run.record.prototypes:
        assert np.array(Image.open(spots / "masks/x" / paths[each.source]).crop(each.box)).any()

    model = protolens.load(protolens.export(run, out=tmp_path / "bundle", no_int8=True))
    right = []
    for seed, label in enumerate([*COLOURS] * 8, 100):
        reply = model.predict(spotted(COLOURS[label], seed, 44)[0], wording=True)
        right.append(reply.label == label)
        assert (reply.closest_calls is not None) == (reply.label == "good")
        if reply.label == "good":
            assert {call.label for call in reply.closest_calls} == {"red", "blue"}
            assert 0 <= reply.closest_calls[0].shortfall <= reply.closest_calls[1].shortfall
            assert "nothing was found" in reply.summary
            assert len(reply.looked_at) >= 2
            assert len(reply.wording.explanation.rows) == len(reply.explanation.matches)
    assert np.mean(right) >= 0.8


def entries(*paths):
    return [Entry(path=path, hash=path, label="a", split="train") for path in paths]


@pytest.mark.parametrize(
    "name", ["a/1.png", "crack/train/a/1.png", "ground_truth/a/1_mask.png", "A/1.PNG"]
)
def test_a_mask_is_found_as_tools_name_it(name, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True)
    Image.new("L", (4, 4), 1).save(tmp_path / name)
    marking = Marking.find(tmp_path, found := entries("train/a/1.jpg", "train/b/1.jpg"))
    assert [each in marking for each in found] == [True, False]
    assert marking.area(found[0], 2).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(("name", "cause"), [("1.png", "could be for"), ("2.png", "No mask in")])
def test_a_mask_without_one_photo_is_refused(name, cause, tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / name)
    with pytest.raises(UserError, match=cause):
        Marking.find(tmp_path, entries("a/1.jpg", "b/1.jpg"))


def test_an_unknown_normal_class_is_refused_before_any_work(spots, tmp_path):
    with pytest.raises(UserError, match="the classes are blue, good, red"):
        protolens.train(spots / "photos", model="tesnet", normal="Fine", out=tmp_path / "run")


def test_a_run_goes_on_with_a_new_class(run_of, kind, spots, tmp_path, monkeypatch):
    old = Run.open(run_of(kind)).record
    named, banned = old.prototypes[-1], old.prototypes[0]
    changes = ["--name", f"{named.id}=spots", "--ban", str(banned.id)]
    assert main(["revise", str(run_of(kind)), *changes, "--out", str(tmp_path / "old")]) == 0
    old = Run.open(tmp_path / "old").record
    shutil.copytree(spots / "photos/red", tmp_path / "more/red")
    computed, add = set(), PhotoCache._add

    def noted(self, entries, title):
        computed.update(each.label for each in entries if not self._path(each).exists())
        return add(self, entries, title)

    monkeypatch.setattr(PhotoCache, "_add", noted)
    new = protolens.train(tmp_path / "more", from_run=tmp_path / "old", out=tmp_path / "new").record
    assert computed <= {"red"}
    assert new.labels == [*old.labels, "red"]
    for split in ("train", "val", "test"):
        before = {each.hash for each in old.photos(split)}
        assert before == {each.hash for each in new.photos(split) if each.label != "red"}
    assert any(each.label == "red" for each in new.photos("val"))
    earlier = {each.id: each for each in (*old.prototypes, *old.banned)}
    kept = [each for each in new.prototypes if each.id in earlier]
    assert kept == [earlier[each.id] for each in kept]
    assert "spots" in [each.name for each in kept]
    assert len(kept) >= len(old.prototypes) / 3
    assert banned in new.banned
    assert (banned.source, banned.box) not in {(each.source, each.box) for each in new.prototypes}


def test_going_on_cannot_change_how_the_model_sees(run_of, drawn, tmp_path):
    with pytest.raises(UserError, match="--box cannot change"):
        protolens.train(drawn / "images", from_run=run_of("tesnet"), box=0.3, out=tmp_path / "new")
