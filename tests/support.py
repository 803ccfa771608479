"""Tiny real parts for tests: recipes that need no download, and a server on loopback."""

import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from protolens.data.listing import list_photos
from protolens.data.manifest import build_manifest
from protolens.schemas.recipe import Recipe
from protolens.training.pipeline import train
from protolens.training.recipes import load_recipe

ROOT = Path(__file__).parents[1]
KINDS = ("tesnet", "prototree")
COMMAND = str(Path(sys.executable).with_name("protolens"))


def tiny_recipe(kind, name="fast", epochs=3, **changes):
    """A built-in recipe, shortened, on a small backbone with random weights."""
    recipe = load_recipe(name, kind).model_dump()
    for stage in (*recipe["stages"], recipe["anchoring"]):
        stage["epochs"] = min(stage["epochs"], epochs)
    if growth := (recipe["tree"] or {}).get("growth"):
        growth["training"]["epochs"] = growth["tuning"]["epochs"] = epochs // 3
    if recipe["regions"]:
        recipe["regions"] |= {"size": 64, "glance_size": 96, "thrifty": False}
    small = {"backbone": "test_vit", "pretrained": False, "image_size": 160, "dimensions": 32}
    short = {"batch_size": 32, "least_epoch": 320, "views_per_epoch": 1}
    return Recipe.model_validate(recipe | small | short | changes)


def train_tiny(data, out, recipe):
    return train(build_manifest(list_photos(data)), recipe, out)


def protolens(*arguments, **options):
    """Run the installed command."""
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(text, programs):
    lines = text.replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines if line.startswith(programs))
    return [each[: each.index(">")] if ">" in each else each for each in words]


def spotted(colour, seed, side=28):
    """Grey noise with a square of that colour, if any, and the square's mask."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(100, 150, (8, 8), np.uint8)).resize((160, 160))
    pixels, mask = np.array(coarse.convert("RGB")), np.zeros((160, 160), np.uint8)
    x, y = random.integers(8, 152 - side, 2)
    if colour:
        pixels[y : y + side, x : x + side], mask[y : y + side, x : x + side] = colour, 1
    return Image.fromarray(pixels), Image.fromarray(mask)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path
    client: httpx.Client


@contextmanager
def serving(folder, *arguments, environment=None):
    """`protolens serve ARGUMENTS`, started in `folder`, once it is ready."""
    port = free_port()
    url, log = f"http://127.0.0.1:{port}", folder / f"server-{port}.log"
    with log.open("w") as file, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        process = subprocess.Popen(
            [COMMAND, "serve", *map(str, arguments), "--port", str(port)],
            cwd=folder,
            stdout=file,
            stderr=file,
            env=os.environ | (environment or {}),
        )
        try:
            wait_until(lambda: process.poll() is not None or is_ready(url), 120)
            assert process.poll() is None, log.read_text()
            yield Server(url, process, log, client)
        finally:
            process.terminate()
            process.wait(60)


def is_ready(url):
    try:
        return httpx.get(f"{url}/readyz", timeout=2, trust_env=False).is_success
    except httpx.HTTPError:
        return False


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
