"""`protolens revise`: names, bans, and the watermark that a ban must silence."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.watermark import STAMP, stamp, write_stamped_set
from protolens.audit.report import build_report
from protolens.cli.main import main
from protolens.runtime.images import open_upright, resize
from protolens.schemas.errors import UserError
from protolens.training.features.store import FeatureStore
from protolens.training.revision import lookalikes
from protolens.training.revision.banning import ban
from protolens.training.revision.counterexamples import blind
from protolens.training.revision.marks import find_marks
from protolens.training.runs import RECORD, WEIGHTS, Run
from tests.support import tiny_recipe, train_tiny

STAMPED = "Ardel"


def revise(run, out, *arguments):
    return main(["revise", str(run), "--out", str(out), *map(str, arguments)])


def ids_of(prototypes):
    return {each.id for each in prototypes}


def assert_real_patches(run):
    entries = {entry.hash: entry for entry in run.record.manifest}
    for column, each in enumerate(run.record.prototypes):
        pixels = run.photos().decode(entries[each.source], run.network.backbone.size).pixels
        latent = run.network(torch.tensor(pixels)[None])["latent"][0, each.cell]
        assert torch.cosine_similarity(latent, run.network.head.vectors[column], 0) >= 0.99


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


def test_ids_are_kept_or_new_and_bans_last(run_of, kind, tmp_path, capsys):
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

    alike = lookalikes.LookAlikes(
        FeatureStore(run.network.backbone, run.photos()), third.photos("train")
    )
    fresh = [each for each in third.prototypes if each.id not in ids_of(second.prototypes)]
    assert not alike.among(alike.patches(fresh), alike.patches(third.banned)).any()


def test_a_ban_that_leaves_nothing_to_choose_is_refused(run_of, monkeypatch):
    monkeypatch.setattr(lookalikes, "ALIKE", -1.0)
    run = Run.open(run_of("tesnet"))
    with pytest.raises(UserError, match="cannot be replaced"):
        ban(run, run.photos(), {0})


def test_a_run_of_the_papers_recipe_can_be_revised(drawn, tmp_path):
    recipe = tiny_recipe("tesnet", "paper", least_epoch=64)
    stages = [recipe.stages[-1].model_copy(update={"epochs": 1})]
    run = train_tiny(
        drawn / "images", tmp_path / "run", recipe.model_copy(update={"stages": stages})
    )
    narrator = torch.nn.Identity()
    revised = ban(replace(run, narrator=narrator), run.photos(), {0}).run
    assert revised.narrator is narrator
    assert revised.record.recipe == run.record.recipe
    assert 0 not in ids_of(revised.record.prototypes)
    assert_real_patches(revised)


def test_a_watermark_is_reported_and_once_banned_stops_swaying(drawn, kind, tmp_path):
    write_stamped_set(drawn / "images", STAMPED, tmp_path / "photos")
    anchoring = tiny_recipe(kind).anchoring.model_dump() | {"epochs": 15}
    run = train_tiny(tmp_path / "photos", tmp_path / "run", tiny_recipe(kind, anchoring=anchoring))
    [mark] = find_marks(run, FeatureStore(run.network.backbone, run.photos()))
    row, column = (
        np.array(divmod(mark.patch.cell, run.record.grid.side)) + 0.5
    ) / run.record.grid.side
    assert mark.patch.entry.label == STAMPED
    assert STAMP[0] < column < STAMP[2]
    assert STAMP[1] < row < STAMP[3] + 0.01
    report = build_report(run, run.photos(), "stamped")
    [advice] = re.findall(r"revise RUN (--ban \d+|--ban-mark=\w+) --out", report)
    assert revise(tmp_path / "run", tmp_path / "revised", *advice.split()) == 0
    revised = Run.open(tmp_path / "revised")

    others = [entry for entry in run.record.photos("test") if entry.label != STAMPED]
    pictures = [open_upright(run.photos().read(entry), 160) for entry in others]

    def swayed(model):
        plain, stamped = (
            model.network(torch.tensor(np.stack([resize(each, 160) for each in group])))["label"]
            for group in (pictures, map(stamp, pictures))
        )
        target = run.record.labels.index(STAMPED)
        return int(((stamped == target) & (plain != target)).sum())

    assert swayed(revised) <= len(others) / 6
    # On random weights only TesNet reliably learns the stamp in the first place.
    assert kind == "prototree" or swayed(run) >= len(others) / 2


def test_a_blinded_add_on_does_not_see_what_pasting_adds(run_of):
    addon = Run.open(run_of("prototree")).network.head.addon
    torch.manual_seed(0)
    cells, mark, other = torch.randn(4, 50, len(addon.centre)), *torch.randn(2, len(addon.centre))

    def change(shift):
        return (addon(cells + shift) - addon(cells)).norm()

    before = change(mark), change(other)
    blind(addon, torch.stack([cells, cells + mark]))
    assert change(mark) < 0.01 * before[0]
    assert change(other) > 0.3 * before[1]
