"""Test photos, and clients that send them."""

import io
import itertools
import math
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import numpy as np
from PIL import Image

from protolens.data.listing import find_images

WEB, PHONE = (500, 375), (4032, 3024)
_BOUNDARY = "protolens-benchmark"
_FORM = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}


@dataclass(frozen=True)
class Rate:
    per_second: float
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, latencies: Sequence[float], seconds: float) -> Rate:
        return cls(len(latencies) / seconds, *np.quantile(latencies, [0.5, 0.99]) * 1000)

    def __str__(self) -> str:
        return f"{self.per_second:.1f} ({self.p50_ms:.0f} / {self.p99_ms:.0f})"


def photos_at(folder: Path, size: tuple[int, int], count: int) -> list[bytes]:
    """The folder's photos as JPEGs of this size, with grain that gives a camera's file size."""
    files, encoded = find_images(folder), []
    grain = Image.effect_noise(size, 64).convert("RGB")
    for path in files[:: max(1, len(files) // count)][:count]:
        picture = Image.blend(Image.open(path).convert("RGB").resize(size), grain, 0.07)
        picture.save(file := io.BytesIO(), "JPEG", quality=90)
        encoded.append(file.getvalue())
    return encoded


def as_form(photo: bytes) -> bytes:
    head = (
        f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="photo.jpg"\r\n'
        "Content-Type: image/jpeg\r\n\r\n"
    )
    return head.encode() + photo + f"\r\n--{_BOUNDARY}--\r\n".encode()


def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def post(client: aiohttp.ClientSession, url: str, form: bytes) -> tuple[int, float]:
    """The status and the seconds taken."""
    began = time.perf_counter()
    async with client.post(url, data=io.BytesIO(form), headers=_FORM) as response:
        await response.read()
    return response.status, time.perf_counter() - began


def in_rounds[Item](
    work: Callable[[Item], object], items: Sequence[Item], clients: int, seconds: float
) -> Rate:
    """Only whole rounds of `items` are timed, since a hard photo costs more than an easy one."""
    turns, lock, last, latencies = itertools.count(), threading.Lock(), math.inf, []

    def client(_: int) -> None:
        nonlocal last
        while True:
            with lock:
                turn, start = next(turns), time.perf_counter()
                if turn % len(items) == 0 and turn >= clients and start > began + seconds:
                    last = min(last, turn)
                if turn >= last:
                    return
            work(items[turn % len(items)])
            latencies.append(time.perf_counter() - start)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, items[:1] * min(clients, 4)))
        began = time.perf_counter()
        list(pool.map(client, range(clients)))
    return Rate.of(latencies, time.perf_counter() - began)


def closed_loop(url: str, photos: list[bytes], clients: int, seconds: float) -> Rate:
    """Each client sends its next photo when the last is answered. All must succeed.

    It writes to bare sockets, since it shares its cores with the server. Each request has a new
    connection, as behind a load balancer, so that the least busy worker can take it.
    """
    address = urlsplit(url)
    head = (
        f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\n"
        f"Content-Type: {_FORM['Content-Type']}\r\nContent-Length: %d\r\n\r\n"
    ).encode()

    def send(request: bytes) -> None:
        with socket.create_connection((address.hostname, address.port), 60) as connection:
            connection.sendall(request)
            answer = connection.makefile("rb").read()
        if not answer.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{url} answered {answer[:200]!r}.")

    requests = [head % len(form) + form for form in map(as_form, photos)]
    return in_rounds(send, requests, clients, seconds)
