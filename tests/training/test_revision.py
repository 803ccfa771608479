"""`protolens revise`: names, bans, and the watermark that a ban must silence."""

import tarfile
from pathlib import Path

import pytest
import torch

from benchmarks.watermark import STAMP, sway, write_stamped_set
from protolens.cli.main import main
from protolens.data.drawn import write_drawn_set
from protolens.export.bundling import export_run
from protolens.runtime.storage import file_hash
from protolens.schemas.errors import UserError
from protolens.training.models.addons import create_addon
from protolens.training.revision import lookalikes, pasting
from protolens.training.revision.banning import ban
from protolens.training.revision.marks import find_marks
from protolens.training.revision.pasting import blinded, eraser
from protolens.training.revision.refitting import lesson_for
from protolens.training.runs import RECORD, WEIGHTS, Run
from tests.support import tiny_recipe, train_tiny

STAMPED = "Ardel"


def revise(run, out, *arguments):
    return main(["revise", str(run), "--out", str(out), *map(str, arguments)])


def export(run, folder):
    return export_run(run, run.photos(), folder / "bundle", "revised", int8=False, most_images=12)


def ids_of(prototypes):
    return {each.id for each in prototypes}


def assert_real_patches(run):
    entries = {entry.hash: entry for entry in run.record.manifest}
    for column, each in enumerate(run.record.prototypes):
        pixels = run.photos().decode(entries[each.source], run.network.sight.size).pixels
        feature = run.network.feature_at(torch.tensor(pixels), each)
        assert run.network.head.cosine_to(column, feature) >= 0.99


def test_a_name_changes_nothing_else(run_of, tmp_path):
    assert revise(run_of("tesnet"), tmp_path / "a", "--name", "3= a = b ", "--name", "4=c") == 0
    assert revise(tmp_path / "a", tmp_path / "b", "--name", "4=") == 0
    before, after = Run.open(run_of("tesnet")).record, Run.open(tmp_path / "b").record
    assert {each.id: each.name for each in after.prototypes if each.name} == {3: "a = b"}
    assert after.model_copy(update={"prototypes": before.prototypes}) == before
    assert (tmp_path / "b" / WEIGHTS).read_bytes() == (run_of("tesnet") / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "nothing to revise"),
        (("--ban", 999), "999 is not in this run"),
        (("--name", "999=beak"), "999 is not in this run"),
        (("--ban-mark", "Bosk"), "No repeated mark"),
        (("--ban", 1, "--name", "1=beak"), "both banned and named"),
        (("--name", "1=\x1b[2J"), "control codes"),
        (("--name", "1=" + "x" * 81), "at most 80"),
    ],
)
def test_a_refusal_names_the_cause(run_of, tmp_path, capsys, arguments, cause):
    assert revise(run_of("tesnet"), tmp_path / "out", *arguments) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_run_is_never_revised_in_place(run_of, capsys):
    assert revise(run_of("tesnet"), run_of("tesnet"), "--name", "1=beak", "--overwrite") == 1
    assert "never changes" in capsys.readouterr().err


def test_ids_are_kept_or_new_and_bans_last(run_of, kind, tmp_path, capsys, monkeypatch):
    # To a backbone of random weights most regions are alike, and two bans would leave none.
    monkeypatch.setattr(lookalikes, "_REGIONS_ALIKE", 0.8)
    folders = [run_of(kind), tmp_path / "a", tmp_path / "b"]
    original = (folders[0] / RECORD).read_bytes()
    assert revise(folders[0], folders[1], "--ban", 0, "--name", "1=kept") == 0
    first, second = (Run.open(folder).record for folder in folders[:2])
    accuracies = (f"{record.stages[-1].accuracy:.1%}" for record in (first, second))
    assert "{} before, {} after".format(*accuracies) in capsys.readouterr().out
    assert (folders[0] / RECORD).read_bytes() == original

    assert revise(folders[1], folders[2], "--ban", 0) == 1
    assert "banned in an earlier revision" in capsys.readouterr().err
    assert revise(folders[1], folders[2], "--ban", second.prototypes[0].id) == 0
    run = Run.open(folders[2])
    third = run.record
    assert third.prototypes[1] == first.prototypes[1].model_copy(update={"name": "kept"})
    assert first.prototypes[0].id < second.prototypes[0].id < third.prototypes[0].id
    assert {0, second.prototypes[0].id} <= ids_of(third.banned)
    assert not ids_of(third.banned) & ids_of(third.prototypes)
    assert_real_patches(run)

    columns = [at for at, each in enumerate(third.prototypes) if each not in second.prototypes]
    alike = lookalikes.LookAlikes(lesson_for(run, run.photos()), third.banned)
    assert not alike.among(run.network.head.sources[columns]).any()


def test_look_alikes_are_not_the_whole_class(run_of):
    run = Run.open(run_of("tesnet"))
    lesson, patch = lesson_for(run, run.photos()), run.record.prototypes[0]
    own = [entry for entry in lesson.training if entry.label == patch.label]
    alike = lookalikes.LookAlikes(lesson, [patch]).among(lesson.store.load(own).cells[:, :-1])
    assert alike[[entry.hash for entry in own].index(patch.source), patch.cell]
    assert alike.float().mean() < 0.5


def test_a_ban_that_leaves_nothing_to_choose_is_refused(run_of, monkeypatch):
    monkeypatch.setattr(lookalikes.LookAlikes, "likeness", lambda _, x: torch.ones(x.shape[:-1]))
    run = Run.open(run_of("tesnet"))
    with pytest.raises(UserError, match="cannot be replaced"):
        ban(run, run.photos(), {0})


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    """The first two classes are the same creature, so that only the stamp tells them apart."""
    folder = tmp_path_factory.mktemp("stamped")
    write_drawn_set(folder / "drawn", train=24, test=12, classes=2)
    for split in (folder / "drawn/images").iterdir():
        (split / "Twin").mkdir()
        for photo in sorted((split / STAMPED).iterdir())[::2]:
            photo.rename(split / "Twin" / photo.name)
    write_stamped_set(folder / "drawn/images", STAMPED, folder / "photos")
    return folder / "photos"


def test_a_watermark_sways_until_it_is_banned(stamped, kind, tmp_path):
    run = train_tiny(stamped, tmp_path / "run", tiny_recipe(kind))
    [mark] = find_marks(run, run.store(run.photos()))
    assert (mark.entry.label, mark.banned) == (STAMPED, False)
    assert mark.region == pytest.approx(STAMP, abs=0.04)
    asked = ("--ban", mark.prototypes[0]) if kind == "tesnet" else ("--ban-mark", STAMPED)
    assert revise(tmp_path / "run", tmp_path / "revised", *asked) == 0
    revised = Run.open(tmp_path / "revised")

    before, after = sway(run, STAMPED), sway(revised, STAMPED)
    assert before.taken_stamped - before.taken >= before.others / 3
    assert before.looked_at_stamped - before.looked_at >= before.photos / 2
    assert after.taken_stamped - after.taken <= after.others / 6
    assert after.taken_stamped < after.others / 2
    # Between the twins a label is now a toss-up, which any change to a photo can turn.
    assert after.changed <= before.changed / 3
    assert after.looked_at_stamped <= after.looked_at
    [mark] = find_marks(revised, revised.store(revised.photos()))
    assert (mark.banned, mark.prototypes) == (True, [])

    # The old model's cross-validation must not pass for the new one's.
    assert run.record.held_out.folds > 1
    sidecar = export(revised, tmp_path).sidecar
    assert "cross-validation" not in {each.split for each in sidecar.accuracy}
    measured = sidecar.accuracy[0]
    assert measured.count == revised.record.held_out.count == len(run.record.photos("val"))
    assert measured.accuracy == pytest.approx(revised.record.held_out.accuracy)


def test_a_run_of_the_papers_recipe_can_be_revised(stamped, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(pasting, "_PAIRS", 8)
    tree = {"tree": {"height": 2}, "dimensions": 4} if kind == "prototree" else {"least_epoch": 64}
    recipe = tiny_recipe(kind, "paper", backbone="test_resnet", image_size=64, **tree)
    recipe = recipe.model_copy(update={"stages": recipe.stages[:1]})
    run = train_tiny(stamped, tmp_path / "run", recipe)
    ban(run, run.photos(), {0}, {STAMPED}).run.save(tmp_path / "revised")
    revised = Run.open(tmp_path / "revised")
    assert revised.record.recipe == run.record.recipe
    assert 0 not in ids_of(revised.record.prototypes)
    assert_real_patches(revised)


def test_a_run_of_format_1_can_be_revised_and_exported(kind, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    write_drawn_set(tmp_path / "drawn", train=10, test=1, classes=3)
    # These are its photos, though another JPEG library may write other bytes.
    record = tmp_path / "runs" / kind / RECORD
    text = record.read_text().replace("drawn/images", str(tmp_path / "drawn/images"))
    for entry in Run.open(record.parent).record.manifest:
        text = text.replace(entry.hash, file_hash(tmp_path / "drawn/images" / entry.path))
    record.write_text(text)

    assert revise(record.parent, tmp_path / "revised", "--ban", 0, "--name", "1=kept") == 0
    run = Run.open(tmp_path / "revised")
    assert 0 in ids_of(run.record.banned) - ids_of(run.record.prototypes)
    assert (run.record.prototypes[1].id, run.record.prototypes[1].name) == (1, "kept")
    assert run.narrator is not None
    export(run, tmp_path)


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_a_blinded_add_on_cannot_learn_to_see_the_mark_again(name):
    torch.manual_seed(0)
    addon = create_addon(tiny_recipe("tesnet", name), 64, 0)
    cells, (mark, other) = torch.randn(500, 64), torch.randn(2, 64)

    def change(shift):
        return (addon(cells + shift) - addon(cells)).norm()

    before = change(mark).item(), change(other).item()
    with blinded(addon, eraser([(cells.T @ cells, mark.outer(mark))])):
        optimiser = torch.optim.Adam(addon.parameters(), 1e-3, maximize=True)
        for _ in range(5):
            change(mark + other).backward()
            optimiser.step()
    assert change(mark) < 0.01 * before[0]
    assert change(other) > 0.5 * before[1]
