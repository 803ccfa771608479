"""Protolens with full explanations, beside peers that return a bare label.

pip install litserve
python -m benchmarks.serving PHOTO_FOLDER BUNDLE... [--also PHOTO_FOLDER BUNDLE...]
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx
import torch

from benchmarks.peers.classifier import SIZE
from benchmarks.servers import PORT, our_server, started
from benchmarks.traffic import PHONE, WEB, Rate, closed_loop, in_rounds, photos_at
from protolens.export.graph import exported
from protolens.export.quantise import quantised
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.training.features.backbone import Backbone
from protolens.training.recipes import load_recipe

CLIENTS = (1, 16)
SIZES = {"500 px": (WEB, 64), "12 MP": (PHONE, 12)}
BENTOML = [
    *(Path(sys.executable).with_name("bentoml"), "serve"),
    *("benchmarks.peers.stock_bentoml:Classifier", "--host", "127.0.0.1", "--port", PORT),
]
LITSERVE = [sys.executable, "-m", "benchmarks.peers.stock_litserve", PORT]
_SETTLE_SECONDS = 2

Row = dict[tuple[str, int], Rate]


class Bench:
    def __init__(self, folder: Path, sizes: list[str], seconds: float) -> None:
        self.photos = {name: photos_at(folder, *SIZES[name]) for name in sizes}
        self.seconds = seconds

    def cells(self, url: str, clients: int) -> Row:
        return {
            (size, clients): closed_loop(f"{url}/predict", each, clients, self.seconds)
            for size, each in self.photos.items()
        }

    def ours(self, bundle: Path) -> Row:
        with started(our_server(bundle)) as server:
            closed_loop(f"{server.url}/predict", self.photos["500 px"][:1], 1, _SETTLE_SECONDS)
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

        in_rounds(partial(answer, alone=True), self.photos["500 px"][:1], 1, _SETTLE_SECONDS)
        return {
            (size, clients): in_rounds(
                partial(answer, alone=clients == 1),
                photos,
                min(clients, model.threads),
                self.seconds,
            )
            for size, photos in self.photos.items()
            for clients in CLIENTS
        }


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
    help_ = "other photos and their bundles, set against the same peers"
    parser.add_argument("--also", type=Path, nargs="+", action="append", default=[], help=help_)
    parser.add_argument("--no-large", action="store_true", help="leave the 12 MP photos out")
    parser.add_argument("--seconds", type=float, default=6, help="for each cell")
    args = parser.parse_args()
    sizes = list(SIZES)[: 1 if args.no_large else None]
    bench, cells = Bench(args.photos, sizes, args.seconds), list(itertools.product(sizes, CLIENTS))
    print(f"{cpu_name()}, {usable_cpus()} cores. Replies a second (p50 / p99 in ms).\n")

    def show(name: str, values: list[object]) -> None:
        print(f"| {name} | {' | '.join(map(str, values))} |", flush=True)

    def measured(name: str, row: Row) -> Row:
        show(name, [row[cell] for cell in cells])
        return row

    show("server", [f"{size}, {clients} at once" for size, clients in cells])
    show("---", ["---"] * len(cells))
    jobs = [(bench, bundle) for bundle in args.bundles]
    for folder, *bundles in args.also:
        jobs += itertools.product([Bench(folder, sizes, args.seconds)], bundles)
    with tempfile.TemporaryDirectory() as scratch:
        *stock, own = itertools.starmap(
            measured, peer_rows(bench, Model(args.bundles[0]), Path(scratch))
        )
    fastest = {
        cell: max((row[cell] for row in stock), key=lambda rate: rate.per_second) for cell in cells
    }
    for bench, bundle in jobs:
        model = Model(bundle)
        ours = measured(f"**{bundle.name}, {model.engine.precision}**", bench.ours(bundle))
        limit = measured("its limit, without a server", bench.limit(model))
        for title, other in (
            ("fastest stock peer", fastest),
            ("peer on OpenVINO", own),
            ("limit", limit),
        ):
            ratios = (ours[cell].per_second / other[cell].per_second for cell in cells)
            show(f"ratio to the {title}", [f"{ratio:.2f}" for ratio in ratios])
        milliseconds = explanation_ms(model, bench.photos["500 px"][:8])
        show("building the reply and its JSON", [f"{milliseconds:.2f} ms"])


if __name__ == "__main__":
    main()
