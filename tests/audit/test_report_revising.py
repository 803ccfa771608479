"""From ticks in the report to a revised run, in Chromium."""

import shlex

from PIL import ImageDraw
from playwright.sync_api import expect

from protolens.cli.main import main
from protolens.training.recipes import to_toml
from protolens.training.runs import Run
from tests.audit.reports import changed, opened, written
from tests.browser import MARKUP, assert_usable
from tests.support import spotted, tiny_recipe
from tests.training.test_guidance import COLOURS


def show_report(page, run):
    out = run.with_suffix(".html")
    assert main(["report", str(run), "--out", str(out)]) == 0
    page.goto(out.as_uri())


def test_the_copied_command_bans_and_names_what_was_chosen(page, run_of, tmp_path):
    run = opened(run_of("tesnet"))[0]
    prototypes = [
        e.model_copy(update={"suggested_name": "red crown"}) for e in run.record.prototypes
    ]
    changed(run, prototypes=prototypes).save(folder := tmp_path / "bird's run")
    show_report(page, folder)
    expect(page.locator("#revision")).to_be_hidden()
    page.get_by_label("Ban #0").check()
    page.get_by_label("Name of #1").fill(MARKUP)
    offered = page.locator(".card[data-id='2']")
    expect(offered.get_by_role("heading")).to_contain_text('"red crown" (model-written)')
    offered.get_by_role("button", name='Use "red crown"').click()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert (program, main(arguments)) == ("protolens", 0)

    record = Run.open(revised := tmp_path / "bird's run-2").record
    assert {each.id: each.name for each in record.prototypes if each.name} == {
        1: MARKUP,
        2: "red crown",
    }
    show_report(page, revised)
    expect(page.locator("#banned")).to_contain_text("#0 of Ardel")
    expect(page.get_by_label("Name of #1")).to_have_value(MARKUP)
    page.fill("#search", "#0")
    expect(page.locator("#found")).to_have_text("#0 was banned in an earlier revision.")


def test_a_mark_a_normal_class_and_a_run_without_mistakes(page, tmp_path):
    for seed, label in enumerate([*COLOURS] * 20):
        picture = spotted(COLOURS[label], seed)[0]
        if label == "red":
            ImageDraw.Draw(picture).text((110, 140), "LAB 7", "white", font_size=16)
        (tmp_path / "photos" / label).mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / f"photos/{label}/{seed}.png")
    (tmp_path / "tiny.toml").write_text(to_toml(tiny_recipe("tesnet")))
    options = f"--recipe={tmp_path / 'tiny.toml'}", "--normal=good", f"--out={tmp_path / 'run'}"
    assert main(["train", str(tmp_path / "photos"), *options]) == 0

    show_report(page, tmp_path / "run")
    expect(page.locator("#mistakes")).to_contain_text("No validation photo got a wrong label.")
    expect(page.locator(".mark strong")).to_have_text("red")
    page.get_by_label("Ban this mark").check()
    expect(page.locator("#command")).to_contain_text("--ban-mark=red")
    page.fill("#search", "good")
    expect(page.locator(".class:visible")).to_contain_text("This class has no prototypes.")
    assert_usable(page)

    run, swap = Run.open(tmp_path / "run"), {"good": "blue", "blue": "good", "red": "red"}
    manifest = [
        each.model_copy(update={"label": swap[each.label]}) if each.split == "val" else each
        for each in run.record.manifest
    ]
    page.goto(written(changed(run, manifest=manifest), tmp_path))
    expect(page.locator(".case", has_text="blue, taken for good").first).to_contain_text("Not red")
    expect(page.locator(".case", has_text="good, taken for blue").first).to_contain_text(
        "no class scores over 0"
    )
