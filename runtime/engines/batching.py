"""Sharing a GPU between threads: each call takes along whatever is already waiting."""

import threading
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future

import numpy as np

from protolens.runtime.engines import Engine, Outputs
from protolens.runtime.images import Pixels


class Batcher:
    """Runs single images on an engine. It never waits for a batch to fill."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: deque[tuple[Pixels, Collection[str], Future[Outputs]]] = deque()
        self._turn = threading.Lock()

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        """Outputs for `pixels` [H, W, 3], without a batch axis."""
        if self._engine.batch_size == 1:
            return _row(self._engine.run(pixels[None], extras, alone), 0)
        answer: Future[Outputs] = Future()
        self._waiting.append((pixels, extras, answer))
        while not answer.done():
            with self._turn:
                if not answer.done():
                    self._run_waiting()
        return answer.result()

    def _run_waiting(self) -> None:
        size = self._engine.batch_size
        jobs = [self._waiting.popleft() for _ in range(min(size, len(self._waiting)))]
        images, extras, answers = zip(*jobs, strict=True)
        # One batch shape means one choice of kernels, so company cannot change an image's reply.
        batch = np.zeros((size, *images[0].shape), np.uint8)
        batch[: len(images)] = images
        try:
            outputs = self._engine.run(batch, set().union(*extras))
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
        else:
            for index, answer in enumerate(answers):
                answer.set_result(_row(outputs, index))


def _row(outputs: Outputs, index: int) -> Outputs:
    return {name: values[index] for name, values in outputs.items()}
