"""Runs and bundles made by the real commands, each once, with what they cost."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.servers import PROTOLENS
from protolens.schemas.evaluation import Evaluation
from protolens.schemas.recipe import Recipe
from protolens.training.recipes import to_toml


@dataclass(frozen=True)
class Artifacts:
    data: Path
    folder: Path

    def run(self, name: str, data: Path, recipe: Recipe, *options: object) -> Path:
        out = self.folder / "runs" / name
        if not out.exists():
            file = self.folder / f"{name}.toml"
            file.write_text(to_toml(recipe))
            timed(f"train {name}", "train", data, "--recipe", file, "--out", out, *options)
        return out

    def bundle(self, run: Path, *options: str) -> Path:
        out = self.folder / "bundles" / run.name
        if not out.exists():
            timed(f"export {run.name}", "export", run, "--out", out, *options)
        return out

    def drawn(self) -> Path:
        if not (out := self.folder / "drawn").exists():
            timed("draw", "draw", "--out", out)
        return out


def evaluate(bundle: Path, data: Path, *options: str) -> Evaluation:
    command = [PROTOLENS, "evaluate", str(bundle), str(data), "--json", *options]
    return Evaluation.model_validate(json.loads(subprocess.check_output(command)))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def measured(*arguments: object) -> Cost:
    """Run a command, with all its output on standard error."""
    began = time.perf_counter()
    process = subprocess.Popen([PROTOLENS, *map(str, arguments)], stdout=2)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{process.args} failed.")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def timed(title: str, *arguments: object) -> None:
    line = "{}: {:.0f} s, {:.0f} s of CPU, peak {:.1f} GB"
    print(line.format(title, *measured(*arguments)), flush=True)
