"""Each attribution method's CPU time, beside that of its model passes alone.

    python -m benchmarks.audit_cost RUN IMAGE [--effort 1] [--precision bfloat16]

The bare time replays the method's passes, in the same batches, on images that are ready.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch

from protolens.audit.methods import METHODS, attribute, prepare, refusal
from protolens.audit.methods.base import Job
from protolens.audit.passes import PassKind
from protolens.audit.subject import Subject, Target, as_image
from protolens.schemas.audit import Settings
from protolens.training.runs import Run

# Short work is repeated until it has taken this long, and its best time counts.
_LEAST_SECONDS = 0.5


def cpu_seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < _LEAST_SECONDS:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def bare_pass(job: Job, kind: PassKind, batch: int) -> Callable[[], object]:
    subject, inputs = job.subject, job.image.repeat(batch, 1, 1, 1)
    if kind == "forward":
        # Fresh noise each time, since a region that has been seen would not be encoded again.
        return lambda: job.score(inputs + 1e-4 * torch.rand_like(inputs[:, :1]))
    if kind == "gradient":
        return lambda: torch.autograd.grad(job.score(inputs.requires_grad_()).sum(), inputs)
    cells = subject.features(job.image).repeat(batch, 1, 1, 1).requires_grad_()
    return lambda: torch.autograd.grad(subject.read_score(cells, job.target).sum(), cells)


def measure(name: str, job: Job) -> tuple[float, float]:
    prepare(name, job)

    def explain() -> None:
        job.subject.calls.clear()
        job.subject.encoder.forget()
        attribute(name, job)

    seconds, calls = cpu_seconds(explain), dict(job.subject.calls)
    passes = [work for call, times in calls.items() for work in [bare_pass(job, *call)] * times]
    return seconds, cpu_seconds(lambda: [work() for work in passes]) if passes else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--method", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    subject = Subject(Run.open(args.run), half=args.precision == "bfloat16")
    image = as_image(subject.decode(args.image.read_bytes()).pixels).to(subject.device)
    label = subject.predict(image)
    job = Job(subject, image, Target("class", label), label, Settings(effort=args.effort))
    for name in args.method:
        if name != "random" and not refusal(name, subject):
            seconds, bare = measure(name, job)
            print(f"{name:24}{seconds:8.3f} s{bare:8.3f} s bare{seconds / bare:6.2f}", flush=True)


if __name__ == "__main__":
    main()
