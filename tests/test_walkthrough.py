"""docs/walkthrough.md, command by command, on drawn stand-ins and with a tiny recipe."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from protolens.cli.main import main
from protolens.training.recipes import to_toml
from protolens.training.runs import Run
from tests.support import ROOT, blocks, commands, serving, spotted, tiny_recipe

COLOURS = {"angular_leaf_spot": (0, 0, 255), "bean_rust": (255, 0, 0), "healthy": (0, 255, 0)}


def leaf(label, seed):
    """Each with blotches of its own, or they would be taken for related photos."""
    blotches = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    square = spotted(COLOURS[label], seed, 70)[0]
    return Image.blend(square, Image.fromarray(blotches).resize(square.size), 0.4)


def test_the_walk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, label in enumerate([*COLOURS] * 34):
        folder = Path("beans", "train" if seed < 90 else "test", label)
        folder.mkdir(parents=True, exist_ok=True)
        leaf(label, seed).save(folder / f"{seed}.png")
    leaf("bean_rust", 1000).save("leaf.jpg")
    Path("tiny.toml").write_text(to_toml(tiny_recipe("tesnet")))
    script, answers = "".join(blocks(ROOT / "docs/walkthrough.md", "sh")), []
    with ExitStack() as running:
        for program, *words in commands(script, ("protolens ", "curl ")):
            if words[0] == "serve":
                url = running.enter_context(serving(tmp_path, *words[1:])).url
            elif program == "curl":
                words = [each.replace("http://127.0.0.1:3000", url) for each in words]
                sent = subprocess.check_output(
                    [program, *words, "-sf", "--noproxy", "*"], timeout=60
                )
                answers.append(json.loads(sent))
            else:
                fresh = words[0] == "train" and "--from" not in words
                assert main(words + ["--recipe", "tiny.toml"] * fresh) == 0

    assert [each["label"] for each in answers] == ["bean_rust"] * 2
    first, second = (Run.open(Path("runs", each)).record for each in ("first", "second"))
    assert len(second.manifest) == len(first.manifest) + 1
    assert second.photos("val")[0].hash in {each.hash for each in first.photos("val")}
    assert "no clear difference" in capsys.readouterr().out.lower()
    assert Path("report.html").exists()
