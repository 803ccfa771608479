"""Starting a server on loopback for the length of a measurement."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

PROTOLENS = str(Path(sys.executable).with_name("protolens"))
PORT = "{port}"


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Popen
    ready_seconds: float

    def megabytes(self) -> float:
        """Resident memory of the server and its workers, with shared pages counted once."""
        family = (self.process, *self.process.children(recursive=True))
        return float(sum(each.memory_full_info().pss for each in family) / 1e6)


@contextmanager
def started(
    command: Sequence[object], environment: Mapping[str, str] = {}, probe: str = "/readyz"
) -> Iterator[Server]:
    """`command` holds PORT where its port goes."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, began = f"http://127.0.0.1:{port}", time.perf_counter()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            [str(port if part == PORT else part) for part in command],
            env={**os.environ, "BENTOML_HOME": home, **environment},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        try:
            with httpx.Client(timeout=1, trust_env=False) as client:
                while not _answers(client, url + probe):
                    if process.poll() is not None or time.perf_counter() > began + 180:
                        log.seek(0)
                        raise RuntimeError(f"{command} did not start:\n{log.read()}")
                    time.sleep(0.1)
            yield Server(url, process, time.perf_counter() - began)
        finally:
            _stop(process)


def our_server(*arguments: object) -> list[object]:
    return [PROTOLENS, "serve", *arguments, "--port", PORT]


def _answers(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.HTTPError:
        return False


def _stop(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.terminate()
        for straggler in psutil.wait_procs(family, timeout=5)[1]:
            straggler.kill()
