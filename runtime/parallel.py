"""Working through many images on all cores, in order and in bounded memory."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from tqdm import tqdm

from protolens.runtime.host import usable_cpus


def progress[Item](
    items: Iterable[Item], title: str, total: int, unit: str = "image"
) -> Iterable[Item]:
    """A bar on standard error once the work has lasted a second; updated rarely in a log."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, title, total, unit=unit, delay=1, mininterval=interval, maxinterval=60)


def in_order[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    title: str | None = None,
    threads: int | None = None,
) -> Iterator[Result]:
    """`map` on threads. Unlike `Executor.map`, it runs only a little ahead of its reader."""
    count = threads or usable_cpus()

    def results() -> Iterator[Result]:
        with ThreadPoolExecutor(count) as pool:
            ahead: deque[Future[Result]] = deque()
            for item in items:
                ahead.append(pool.submit(work, item))
                if len(ahead) > 4 * count:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    return iter(progress(results(), title, len(items))) if title else results()
