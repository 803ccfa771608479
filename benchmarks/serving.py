"""Protolens with full explanations, beside peers that return a bare label.

pip install litserve
python -m benchmarks.serving PHOTO_FOLDER BUNDLE...
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx
import torch

from benchmarks.peers.classifier import SIZE
from benchmarks.servers import PORT, our_server, started
from benchmarks.traffic import PHONE, WEB, Rate, closed_loop, photos_at
from protolens.export.graph import exported
from protolens.export.quantise import quantised
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.training.features.backbone import Backbone
from protolens.training.recipes import load_recipe

CLIENTS = (1, 16)
SIZES = {"500 px": (WEB, 64), "12 MP": (PHONE, 4)}
BENTOML = [
    *(Path(sys.executable).with_name("bentoml"), "serve"),
    *("benchmarks.peers.stock_bentoml:Classifier", "--host", "127.0.0.1", "--port", PORT),
]
LITSERVE = [sys.executable, "-m", "benchmarks.peers.stock_litserve", PORT]
_SETTLE_SECONDS = 2

Row = dict[tuple[str, int], Rate]


class Bench:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.photos = {name: photos_at(folder, *size) for name, size in SIZES.items()}
        self.seconds = seconds

    def cells(self, url: str, clients: int) -> Row:
        return {
            (size, clients): closed_loop(f"{url}/predict", each, clients, self.seconds)
            for size, each in self.photos.items()
        }

    def ours(self, bundle: Path) -> Row:
        with started(our_server(bundle)) as server:
            closed_loop(f"{server.url}/predict", self.photos["500 px"], 1, _SETTLE_SECONDS)
            return self.cells(server.url, CLIENTS[0]) | self.cells(server.url, CLIENTS[1])

    def peer(self, command: list[object], engine: str, model: object) -> Row:
        """Each load gets the layout that suits it: one worker on all cores, or one on each."""
        row, cores = {}, usable_cpus()
        for clients, workers in zip(CLIENTS, (1, cores), strict=True):
            layout = {"WORKERS": workers, "THREADS": cores // workers}
            settings = {"ENGINE": engine, "MODEL": model} | layout
            variables = {f"PEER_{name}": str(value) for name, value in settings.items()}
            probe = "/health" if command is LITSERVE else "/readyz"
            with started(command, variables, probe) as server:
                time.sleep(_SETTLE_SECONDS)  # The first worker to be ready answers the probe.
                row |= self.cells(server.url, clients)
        return row

    def limit(self, model: Model) -> Row:
        def answer(photo: bytes, alone: bool) -> None:
            model.infer(decode(photo, model.size), alone=alone)

        return {
            (size, clients): self._in_threads(
                partial(answer, alone=clients == 1),
                photos,
                min(clients, model.threads),
            )
            for size, photos in self.photos.items()
            for clients in CLIENTS
        }

    def _in_threads(self, work: Callable[[bytes], object], photos: list[bytes], count: int) -> Rate:
        def timed(_: int) -> list[float]:
            latencies = []
            for photo in itertools.cycle(photos):
                if (start := time.perf_counter()) > began + self.seconds:
                    break
                work(photo)
                latencies.append(time.perf_counter() - start)
            return latencies

        with ThreadPoolExecutor(count) as pool:
            list(pool.map(work, photos[:1] * 2 * count))
            time.sleep(_SETTLE_SECONDS)
            began = time.perf_counter()
            latencies = list(itertools.chain(*pool.map(timed, range(count))))
        return Rate.of(latencies, time.perf_counter() - began)


def explanation_ms(model: Model, photos: list[bytes]) -> float:
    """Building the reply from the graph's outputs, and its JSON."""
    decoded = [decode(photo, model.size) for photo in photos]
    pairs = [(model.infer(photo), photo) for photo in decoded]
    began = time.perf_counter()
    for outputs, photo in pairs:
        model.explain(outputs, photo).model_dump_json()
    return 1000 * (time.perf_counter() - began) / len(pairs)


def write_peer_graphs(model: Model, photos: list[bytes], plain: Path, fast: Path) -> None:
    """The model's backbone on the whole photo: in float32, and at the model's own precision."""
    recipe = load_recipe("fast", model.info.kind, backbone=model.sidecar.backbone)
    backbone, image = Backbone(recipe, SIZE, download=True), torch.zeros(2, SIZE, SIZE, 3).byte()
    graph = exported(backbone, lambda image: {"pooled": backbone(image)[1]}, {"image": image})
    onnx.save(graph, plain)
    if model.engine.precision == "int8":
        graph = quantised(graph, [decode(photo, SIZE).pixels for photo in photos[:16]])
    onnx.save(graph, fast)


def peer_rows(bench: Bench, model: Model, scratch: Path) -> Iterator[tuple[str, Row]]:
    """The stock peers, and last the one on our engine."""
    plain, fast, precision = scratch / "plain.onnx", scratch / "fast.onnx", model.engine.precision
    write_peer_graphs(model, bench.photos["500 px"], plain, fast)
    yield "BentoML, torch", bench.peer(BENTOML, "torch", model.sidecar.backbone)
    yield "BentoML, ONNX Runtime", bench.peer(BENTOML, "onnxruntime", plain)
    yield "LitServe, ONNX Runtime", bench.peer(LITSERVE, "onnxruntime", plain)
    yield f"BentoML, OpenVINO {precision}", bench.peer(BENTOML, "openvino", fast)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("bundles", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=6, help="for each cell")
    args = parser.parse_args()
    bench, cells = Bench(args.photos, args.seconds), list(itertools.product(SIZES, CLIENTS))
    print(f"{cpu_name()}, {usable_cpus()} cores. Replies a second (p50 / p99 in ms).\n")

    def show(name: str, values: list[object]) -> None:
        print(f"| {name} | {' | '.join(map(str, values))} |", flush=True)

    def measured(name: str, row: Row) -> Row:
        show(name, [row[cell] for cell in cells])
        return row

    show("server", [f"{size}, {clients} at once" for size, clients in cells])
    show("---", ["---"] * len(cells))
    models = [Model(bundle) for bundle in args.bundles]
    with tempfile.TemporaryDirectory() as scratch:
        *stock, own = itertools.starmap(measured, peer_rows(bench, models[0], Path(scratch)))
    fastest = {
        cell: max((row[cell] for row in stock), key=lambda rate: rate.per_second) for cell in cells
    }
    for model in models:
        name = f"{model.info.kind}, {model.engine.precision}"
        ours = measured(f"**Protolens {name}**", bench.ours(model.bundle.folder))
        limit = measured("its limit, without a server", bench.limit(model))
        for title, other in (
            ("fastest stock peer", fastest),
            ("peer on OpenVINO", own),
            ("limit", limit),
        ):
            ratios = (ours[cell].per_second / other[cell].per_second for cell in cells)
            show(f"ratio to the {title}", [f"{ratio:.2f}" for ratio in ratios])
    for model in models:
        milliseconds = explanation_ms(model, bench.photos["500 px"])
        print(f"\nBuilding a {model.info.kind} reply and its JSON takes {milliseconds:.2f} ms.")


if __name__ == "__main__":
    main()
