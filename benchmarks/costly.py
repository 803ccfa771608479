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
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import psutil
from PIL import Image

from benchmarks.servers import Server, our_server, started
from benchmarks.traffic import session
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.images import MAX_BYTES, MAX_PIXELS

type Requests = list[tuple[str, bytes]]

_LARGEST = {
    "progressive JPEG": ("RGB", "JPEG", {"progressive": True}),
    "PNG with alpha": ("RGBA", "PNG", {"compress_level": 1}),
    "16-bit PNG": ("I;16", "PNG", {"compress_level": 1}),
    "TIFF": ("RGB", "TIFF", {"compression": "tiff_adobe_deflate"}),
    "WebP": ("RGB", "WEBP", {"method": 0}),
    "AVIF": ("RGB", "AVIF", {"speed": 10}),
    "HEIC": ("RGB", "HEIF", {"enc_params": {"preset": "ultrafast"}}),
}


def picture(size: tuple[int, int], mode: str, form: str, options: dict[str, object]) -> bytes:
    colour = 900 if mode == "I;16" else (40, 90, 20, 200)[: len(mode)]
    Image.new(mode, size, colour).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def cases(name: str) -> Iterator[tuple[str, Requests]]:
    v1, small = f"/v1/models/{name}:predict", picture((500, 375), "RGB", "JPEG", {})
    longest = base64.b64encode(small.ljust(MAX_BYTES, b"\0")).decode()
    zeros = b'{"instances":[' + b"0," * 1_900_000 + b"0]}"
    lists = b'{"instances":[[' + b"[[0,0,0]]," * 4_200_000 + b"0]]}"
    yield "KServe, 3.8 MB of zeros", [(v1, zeros)] * 4
    yield "KServe, 42 MB of pixel lists", [(v1, lists)] * 4
    yield "KServe, 64 MiB images", [(v1, json.dumps({"instances": [{"b64": longest}]}).encode())] * 4
    yield "PNG of 1 x 1,000,000", [("/predict", picture((1, 10**6), "RGB", "PNG", {}))] * 4
    yield "400 uploads of 1 MiB", [("/predict", small.ljust(2**20, b"\0"))] * 400
    side = math.isqrt(MAX_PIXELS)
    for title, how in _LARGEST.items():
        yield f"64 MP {title}, 3 renders", [("/render", picture((side, side), *how))] * 3


async def measure(server: Server, worker: psutil.Process, requests: Requests) -> str:
    Path(f"/proc/{worker.pid}/clear_refs").write_text("5")
    async with session() as client:

        async def send(method: str, path: str, body: bytes = b"") -> tuple[int, float]:
            began = time.perf_counter()
            try:
                async with client.request(method, server.url + path, data=io.BytesIO(body)) as reply:
                    return reply.status, time.perf_counter() - began
            except aiohttp.ClientError:
                return 0, time.perf_counter() - began

        sent, probes = asyncio.gather(*(send("POST", *each) for each in requests)), [0.0]
        while not sent.done():
            probes.append((await send("GET", "/livez"))[1])
            await asyncio.sleep(0.02)
    peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[0]
    refusals = [seconds for status, seconds in sent.result() if status != 200]
    return (
        f"{dict(Counter(status for status, _ in sent.result()))}, peak {int(peak) // 1024} MiB, "
        f"slowest /livez {1000 * max(probes):.0f} ms"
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
