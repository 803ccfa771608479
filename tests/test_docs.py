"""The examples in the README and the docs."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import protolens
from protolens.cli.main import build_parser, main
from protolens.schemas.reply import Reply
from protolens.training.recipes import to_toml
from tests.support import ROOT, blocks, commands, tiny_recipe

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def test_every_command_parses():
    found = [each for page in PAGES for each in commands("".join(blocks(page, "sh")), "protolens ")]
    assert len(found) > 15
    for command in found:
        build_parser().parse_args(command[1:])


def test_the_first_steps_run(drawn, tmp_path, monkeypatch, capsys):
    """With a recipe that needs no download. Other tests start servers."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawn / "images", "photos")
    shutil.copytree(drawn / "images/test/Bosk", "new-photos")
    Path("tiny.toml").write_text(to_toml(tiny_recipe("tesnet")))
    for _, *words in commands(blocks(ROOT / "docs/training.md", "sh")[0], "protolens ")[:-1]:
        assert main(words + ["--recipe", "tiny.toml"] * (words[0] == "train")) == 0
    assert capsys.readouterr().out.count('"explanation"') == 4


def test_the_python_examples_run(drawn, photo, tmp_path, monkeypatch):
    """In order, as one program, with a recipe that needs no download."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawn / "images", "photos")
    shutil.copytree(drawn / "images/test/Bosk", "new-photos")
    shutil.copy(photo, "photo.jpg")
    Path("tiny.toml").write_text(to_toml(tiny_recipe("tesnet")))
    monkeypatch.setattr(protolens, "train", functools.partial(protolens.train, recipe="tiny.toml"))
    exec("".join(blocks(ROOT / "docs/python.md", "python")), made := {})
    assert made["run"].record.labels == protolens.load(made["bundle"]).info.labels
    assert (len(made["replies"]), made["reply"].model.name) == (4, "mine")
    assert made["result"].count == sum(each.test for each in made["found"].classes.values())
    assert Path("explained.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/explanations.md"])
def test_the_curl_lines_work(page, server, photo, tmp_path):
    shutil.copy(photo, tmp_path / "photo.jpg")
    text = "".join(blocks(ROOT / page, "sh")).replace("http://127.0.0.1:3000", server.url)
    found = commands(text.replace("model=leaves", "model=prototree"), "curl ")
    assert found
    for command in found:
        subprocess.run([*command, "--fail", "--noproxy", "*"], cwd=tmp_path, check=True, timeout=60)


def test_the_readme_s_reply_is_a_reply():
    [example] = blocks(ROOT / "README.md", "json")
    why = Reply.model_validate_json(example).explanation
    assert all(step.present == (step.similarity > step.threshold) for step in why.steps)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
