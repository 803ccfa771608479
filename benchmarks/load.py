"""One server under overload, and a long mixed soak.

python -m benchmarks.load PHOTO_FOLDER BUNDLE
"""

import argparse
import asyncio
import io
import itertools
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.servers import PROTOLENS, Server, our_server, started
from benchmarks.traffic import PHONE, WEB, as_form, closed_loop, photos_at, post, session
from protolens.data.listing import find_images
from protolens.runtime.host import cpu_name, usable_cpus


def milliseconds(seconds: list[float]) -> str:
    return "p50 {:.0f} ms, p99 {:.0f} ms".format(*np.quantile(seconds, [0.5, 0.99]) * 1000)


async def overload(server: Server, photos: list[bytes], seconds: float = 8) -> None:
    """Requests arrive on a clock at five times the capacity, whatever the replies."""
    url, forms = f"{server.url}/predict", itertools.cycle(list(map(as_form, photos)))
    before, full = closed_loop(url, photos, 1, 3), closed_loop(url, photos, 16, 3)
    async with session() as client:

        async def probe() -> float:
            began = time.perf_counter()
            async with client.get(f"{server.url}/readyz", raise_for_status=True):
                return time.perf_counter() - began

        rate, began, sent, probes = 5 * full.per_second, time.perf_counter(), [], []
        for number in range(int(rate * seconds)):
            await asyncio.sleep(began + number / rate - time.perf_counter())
            sent.append(asyncio.create_task(post(client, url, next(forms))))
            if number % 50 == 0:
                probes.append(asyncio.create_task(probe()))
        results, probed = await asyncio.gather(*sent), await asyncio.gather(*probes)
    print(f"Capacity {full.per_second:.0f} a second; offered {rate:.0f} for {seconds:g} s.")
    for status, count in sorted(Counter(status for status, _ in results).items()):
        print(f"  {status}: {count}, {milliseconds([t for s, t in results if s == status])}")
    print(f"  probes: {milliseconds(probed)}")
    after = closed_loop(url, photos, 1, 3)
    print(f"  one client's p50: {before.p50_ms:.0f} ms before, {after.p50_ms:.0f} ms after")


async def soak(server: Server, web: list[bytes], phone: list[bytes], count: int) -> None:
    """Half of the requests are mistakes, each of which takes another way out of the server."""
    good = [("/predict", photo) for photo in web[:44]] + [("/predict", phone[0])]
    good += [("/predict?heatmaps=true", web[0]), ("/predict/batch", web[1])] * 2
    good += [("/predict", encoded(Image.open(io.BytesIO(web[2])), "PNG"))]
    bad = [("/predict", b"text"), ("/predict", web[0][:9000]), ("/predict", b"")]
    bad += [("/predict?model=missing", web[0]), ("/unknown", web[0])]
    mixed = [each for pair in zip(good, itertools.cycle(bad)) for each in pair]
    requests = itertools.cycle([(server.url + path, as_form(body)) for path, body in mixed])
    statuses, memory = Counter[int](), []
    async with session() as client:

        async def send(times: int) -> None:
            for _ in range(times):
                statuses.update([(await post(client, *next(requests)))[0]])

        for _ in range(10):
            await asyncio.gather(*(send(count // 80) for _ in range(8)))
            memory.append(f"{server.megabytes():.0f}")
    print(f"Soak of {statuses.total()} requests {dict(statuses)}. MB by tenth: {' '.join(memory)}")


def encoded(picture: Image.Image, kind: str, **options: object) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def command_seconds(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([PROTOLENS, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began


def commands(folder: Path, bundle: Path) -> None:
    files = find_images(folder)[:400]
    one = command_seconds("predict", bundle, files[0])
    rate = (len(files) - 1) / (command_seconds("predict", bundle, *files) - one)
    print(
        f"--help {command_seconds('--help'):.2f} s; predict {one:.2f} s, then {rate:.0f} a second"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--requests", type=int, default=20_000, help="in the soak")
    parts = ["commands", "overload", "soak"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    web, phone = photos_at(args.photos, WEB, 64), photos_at(args.photos, PHONE, 1)
    print(f"{cpu_name()}, {usable_cpus()} cores.")
    if "commands" in args.only:
        commands(args.photos, args.bundle)
    with started(our_server(args.bundle)) as server:
        closed_loop(f"{server.url}/predict", web, 4, 1)
        print(
            f"Ready in {server.ready_seconds:.1f} s; {server.megabytes():.0f} MB after 1 s of use."
        )
        if "overload" in args.only:
            asyncio.run(overload(server, web))
        if "soak" in args.only:
            asyncio.run(soak(server, web, phone, args.requests))


if __name__ == "__main__":
    main()
