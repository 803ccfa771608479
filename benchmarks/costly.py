"""A worker's peak memory, and the wait for `/livez`, under the costliest requests. For Linux.

python -m benchmarks.costly BUNDLE [--cap MIB]
"""

import argparse
import asyncio
import base64
import io
import json
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import aiohttp
import psutil
from PIL import Image

from benchmarks.servers import Server, our_server, started
from benchmarks.traffic import session
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.images import MAX_BYTES

type Requests = list[tuple[str, bytes]]

# Megapixels: the most that each format may have, and one case of more.
_LARGEST = (
    ("progressive JPEG", 64, "RGB", "JPEG", {"progressive": True, "subsampling": 0}),
    ("PNG with alpha", 64, "RGBA", "PNG", {"compress_level": 1}),
    ("16-bit grey PNG", 64, "I;16", "PNG", {"compress_level": 1}),
    ("WebP", 45, "RGB", "WEBP", {"method": 0}),
    ("WebP", 64, "RGB", "WEBP", {"method": 0}),
    ("AVIF", 45, "RGB", "AVIF", {"speed": 10}),
    ("HEIC", 64, "RGB", "HEIF", {"enc_params": {"preset": "ultrafast"}}),
)


def picture(size: tuple[int, int], mode: str, form: str, options: dict[str, object]) -> bytes:
    colour = 900 if mode == "I;16" else (40, 90, 20, 200)[: len(mode)]
    Image.new(mode, size, colour).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def cases(name: str) -> Iterator[tuple[str, Requests]]:
    v1, small = f"/v1/models/{name}:predict", picture((500, 375), "RGB", "JPEG", {})
    longest = base64.b64encode(small.ljust(MAX_BYTES, b"\0")).decode()
    zeros = b'{"instances":[' + b"0," * 1_900_000 + b"0]}"
    lists = b'{"instances":[[' + b"[[0,0,0]]," * 4_200_000 + b"0]]}"
    encoded = json.dumps({"instances": [{"b64": longest}]}).encode()
    uploads = [("/predict", small.ljust(2**20, b"\0"))] * 400
    yield "KServe, 3.8 MB of zeros", [(v1, zeros)] * 4
    yield "KServe, 42 MB of pixel lists", [(v1, lists)] * 4
    yield "KServe, 64 MiB images", [(v1, encoded)] * 4
    yield "PNG of 1 x 1,000,000", [("/predict", picture((1, 10**6), "RGB", "PNG", {}))] * 4
    yield "400 uploads of 1 MiB", uploads
    mixed = [(v1, lists), (v1, encoded), *uploads[:100]]
    for title, megapixels, *how in _LARGEST:
        render = "/render", picture((math.isqrt(megapixels * 10**6),) * 2, *how)
        yield f"{megapixels} MP {title}, 3 renders", [render] * 3
        mixed.insert(0, render)
    yield "A mix of them all", mixed


def slowest_probe(server: Server, done: Callable[[], bool]) -> float:
    """On a new connection each time, as the kubelet asks."""
    slowest = 0.0
    while not done():
        began = time.perf_counter()
        with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
            connection.request("GET", "/livez")
            assert connection.getresponse().status == 200
        slowest = max(slowest, time.perf_counter() - began)
        time.sleep(0.05)
    return slowest


async def measure(server: Server, worker: psutil.Process, requests: Requests) -> str:
    Path(f"/proc/{worker.pid}/clear_refs").write_text("5")
    async with session() as client:

        async def send(path: str, body: bytes) -> tuple[int, float]:
            began = time.perf_counter()
            try:
                async with client.post(server.url + path, data=io.BytesIO(body)) as reply:
                    return reply.status, time.perf_counter() - began
            except aiohttp.ClientError:
                return 0, time.perf_counter() - began

        sent = asyncio.gather(*(send(*each) for each in requests))
        slowest = await asyncio.to_thread(slowest_probe, server, sent.done)
    peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[0]
    refusals = [seconds for status, seconds in sent.result() if status != 200]
    return (
        f"{dict(Counter(status for status, _ in sent.result()))}, peak {int(peak) // 1024} MiB, "
        f"slowest /livez {1000 * slowest:.0f} ms"
        + (f", slowest refusal {1000 * max(refusals):.0f} ms" if refusals else "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--cap", type=int, help="MiB of data that the kernel allows the worker")
    args = parser.parse_args()
    print(f"{cpu_name()}, {usable_cpus()} cores.")
    with started(our_server(args.bundle, "--workers", 1)) as server:
        [worker] = server.process.children()
        print(f"At rest: {worker.memory_info().rss // 2**20} MiB")
        if args.cap:
            worker.rlimit(psutil.RLIMIT_DATA, (args.cap * 2**20,) * 2)
        for title, requests in cases(json.loads((args.bundle / "model.json").read_bytes())["name"]):
            print(f"{title}: {asyncio.run(measure(server, worker, requests))}", flush=True)


if __name__ == "__main__":
    main()
