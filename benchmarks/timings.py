"""Every command, route and page, at a usual size and at ten times it.

    python -m benchmarks.timings WORK_FOLDER

The photos are drawn with a seed that no setting was chosen on. It needs Chromium on PATH.
"""

import argparse
import base64
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
from playwright.sync_api import expect, sync_playwright

from benchmarks.accuracy.artifacts import measured
from benchmarks.servers import our_server, started
from benchmarks.traffic import PHONE, photos_at
from protolens.data.drawn import write_drawn_set
from protolens.runtime.host import cpu_name, usable_cpus

_SEED, _TRAIN, _TEST = 2027, 20, 5
_PHOTO_SIZES = {1: (1275, 956), 10: PHONE}
_REPEATS = 9

Rows = Iterator[tuple[str, str]]


def commands(folder: Path, scale: int, photo: Path) -> Rows:
    """The data has 225 photos for each step of `scale`."""
    drawn, images, test = folder / "drawn", folder / "drawn/images", folder / "drawn/images/test"
    run, tree, told, bundle = (folder / name for name in ("run", "tree", "told", "bundle"))
    counts = "--train", _TRAIN * scale, "--test", _TEST * scale, "--seed", _SEED
    sample = "--photos", scale, "--rechecks", 0, "--classes", 2, "--effort", 0.2
    steps: dict[str, tuple[object, ...]] = {
        "`draw`": ("draw", *counts, "--out", drawn),
        "`train` TesNet, with features": ("train", images, "--model", "tesnet", "--out", run),
        "`train` the tree next": ("train", images, "--model", "prototree", "--out", tree),
        "`report`": ("report", run, "--out", folder / "report.html"),
        "`revise --name`": ("revise", run, "--name", "0=beak", "--out", folder / "named"),
        "`revise --ban`": ("revise", run, "--ban", 0, "--out", folder / "banned"),
        "`narrate`": ("narrate", run, "--captions", drawn / "captions.csv", "--out", told),
        "`export`": ("export", told, "--out", bundle),
        "`verify`": ("verify", bundle, images),
        "`evaluate`": ("evaluate", bundle, images),
        "`predict`, a folder": ("predict", bundle, test),
        "`predict --render`, a folder": ("predict", bundle, test, "--render", folder / "pictures"),
        "`predict`, one photo": ("predict", bundle, photo),
    }
    audits: dict[str, tuple[object, ...]] = {
        "attribute": (photo, "--method", "saliency"),
        "score": (images, "--method", "saliency", "--masks", drawn / "masks", *sample),
        "tcav": (folder / "concepts/images/train", "--label", "Ardel", "--photos", 3 * scale),
        "dissect": (images, "--masks", drawn / "masks", "--photos", 30 * scale),
        "dream": ("--prototype", 0, "--effort", scale / 10),
    }
    for name, rest in audits.items():
        steps[f"`audit {name}`"] = ("audit", name, run, *rest, "--out", folder / name)
    for title, arguments in steps.items():
        cost = measured(*arguments)
        yield title, f"{cost.seconds:.1f} s, {cost.peak_gb:.1f} GB"


def routes(url: str, scale: int, photo: bytes, small: bytes) -> Rows:
    parts = [("image", ("photo.jpg", small))] * 6 * scale
    instances = {"instances": [{"b64": base64.b64encode(photo).decode()}]}
    requests: dict[str, dict[str, Any]] = {
        "/predict": {"content": photo},
        "/predict?heatmaps=true&sentence=true": {"content": photo},
        "/predict/batch": {"files": parts},
        "/v1/models/bundle:explain": {"json": instances},
        "/render": {"content": photo},
        "/preview": {"content": photo},
    }
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:

        def median(request: httpx.Request) -> str:
            request.read()
            return median_ms(lambda: client.send(request).raise_for_status())

        for path, body in requests.items():
            yield f"`POST {path}`", median(client.build_request("POST", path, **body))
        patch = "/models/bundle/prototypes/0.jpg"
        for path in ("/models", "/models/bundle", patch, "/metrics", "/readyz"):
            yield f"`GET {path}`", median(client.build_request("GET", path))


def pages(url: str, photo: Path, report: Path) -> Rows:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        yield "the page, opened", median_ms(lambda: page.goto(url))

        def explain() -> None:
            page.goto(url)
            page.set_input_files("#file", photo)
            expect(page.locator(".box").first).to_be_visible()

        yield "the page, opened and given a photo", median_ms(explain)
        yield "the report, opened", median_ms(lambda: page.goto(report.resolve().as_uri()))


def median_ms(work: Callable[[], object]) -> str:
    times = []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return f"{1000 * statistics.median(times):.0f} ms"


def column(folder: Path, scale: int) -> Rows:
    os.environ["PROTOLENS_CACHE"] = str(folder / "cache")
    write_drawn_set(folder / "concepts", 10 * scale, 0, classes=3, seed=_SEED + 1)
    large, small = (
        photos_at(folder / "concepts/images", size, 1)[0]
        for size in (_PHOTO_SIZES[scale], _PHOTO_SIZES[1])
    )
    (photo := folder / "photo.jpg").write_bytes(large)
    yield from commands(folder, scale, photo)
    with started(our_server(folder / "bundle")) as server:
        yield "`serve`, until ready", f"{server.ready_seconds:.1f} s"
        yield from routes(server.url, scale, large, small)
        yield from pages(server.url, photo, folder / "report.html")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    print(f"{cpu_name()}, {usable_cpus()} cores.\n")
    usual = dict(column(work / "usual", 1))
    print("| | usual | ten times |\n| --- | --- | --- |")
    for title, large in column(work / "large", 10):
        print(f"| {title} | {usual[title]} | {large} |", flush=True)


if __name__ == "__main__":
    main()
