"""Every method on the same photos, for each photo's predicted class."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from protolens.audit.annotations import Annotations
from protolens.audit.methods import METHODS, attribute_batch, batches, prepare
from protolens.audit.methods.base import Attribution, Job
from protolens.audit.metrics.intervals import mean_of, share_of
from protolens.audit.metrics.measures import Curves, coarse, points_at, rank_correlation, ranks
from protolens.audit.sample import Case
from protolens.audit.subject import Subject, Target
from protolens.runtime.parallel import progress
from protolens.schemas.audit import MethodScores, Settings

# In normalised units.
_NOISE, _NOISE_LIMIT = 0.2, 0.25


@dataclass
class Tally:
    values: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    maps: list[Tensor] = field(default_factory=list)

    def add(self, **values: float) -> None:
        for name, value in values.items():
            self.values[name].append(value)


def with_noise(subject: Subject, image: Tensor, seed: int) -> Tensor:
    """The stability score's noise, which is defined on normalised inputs."""
    noise = _NOISE * torch.randn(image.shape, generator=torch.Generator().manual_seed(seed))
    return image + subject.spread * noise.clamp(-_NOISE_LIMIT, _NOISE_LIMIT).to(image)


class Contest:
    def __init__(
        self,
        subject: Subject,
        cases: list[Case],
        settings: Settings,
        rechecks: int,
        annotations: Annotations | None = None,
    ) -> None:
        """The first `rechecks` photos are explained twice more: noisy, and by a shuffled model."""
        self.jobs = []
        for index, case in enumerate(cases):
            image = case.image.to(subject.device)
            predicted = subject.predict(image)
            own = settings.model_copy(update={"seed": (settings.seed + 3 * index) % 2**31})
            self.jobs.append(Job(subject, image, Target("class", predicted), predicted, own))
        self._curves = [Curves(job) for job in self.jobs]
        self._regions = [
            annotations.region(case.file, case.photo.width, case.photo.height)
            for case in cases
            if annotations
        ]
        # Each has a new seed, since a method's own sampling is part of its instability.
        rechecked = self.jobs[:rechecks]
        self._noisy = [
            _reseeded(job, 1, image=with_noise(subject, job.image, job.settings.seed))
            for job in rechecked
        ]
        shuffled = subject.with_shuffled_weights() if rechecks else subject
        self._untrained = [_reseeded(job, 2, subject=shuffled) for job in rechecked]

    def expect(self, names: Sequence[str]) -> None:
        """Tell the shuffled model how much work is coming."""
        for job in self._untrained[:1]:
            methods, times = [METHODS[name] for name in names], len(self._untrained)
            once = sum(each.training(job.effort).forward for each in methods)
            job.subject.expect(once + times * sum(m.budget(job.effort).forward for m in methods))

    def run(self, name: str, maps_kept: int = 0) -> Tally:
        tally = Tally()
        results = progress(_timed(name, self.jobs, tally), f"Scoring {name}", len(self.jobs))
        for index, result in enumerate(results):
            order = ranks(coarse(result.map), self.jobs[index].settings.seed)
            deletion, insertion = self._curves[index].areas(order)
            tally.add(deletion=deletion, insertion=insertion, faithfulness=insertion - deletion)
            tally.add(cautions=bool(result.caution))
            if self._regions:
                tally.add(pointing=points_at(order, self._regions[index]))
            if index < max(maps_kept, len(self._noisy)):
                tally.maps.append(result.map)
        if self._noisy:
            again = (_timed(name, jobs, Tally()) for jobs in (self._noisy, self._untrained))
            for values, noisy, untrained in zip(tally.maps, *again, strict=False):
                tally.add(stability=rank_correlation(coarse(values), coarse(noisy.map)))
                # Magnitudes, or a map that only changed its signs would pass.
                sizes = coarse(values.abs()), coarse(untrained.map.abs())
                tally.add(randomised=rank_correlation(*sizes))
        del tally.maps[maps_kept:]
        return tally


def _reseeded(job: Job, offset: int, **changes: Any) -> Job:
    settings = job.settings.model_copy(update={"seed": job.settings.seed + offset})
    return replace(job, settings=settings, **changes)


def _timed(name: str, jobs: Sequence[Job], tally: Tally) -> Iterator[Attribution]:
    """Each job's map. The cost of a batch is shared among its photos."""
    subject = jobs[0].subject
    prepare(name, jobs[0])
    for batch in batches(name, jobs):
        subject.calls.clear()
        wall, cpu, results = time.perf_counter(), time.process_time(), attribute_batch(name, batch)
        wall, cpu, count = time.perf_counter() - wall, time.process_time() - cpu, len(batch)
        passes = subject.passes().total
        for result in results:
            tally.add(seconds=wall / count, cpu_seconds=cpu / count, passes=passes / count)
            yield result


def summarise(name: str, tally: Tally, chance: Tally) -> MethodScores:
    values = tally.values
    pairs = zip(values["faithfulness"], chance.values["faithfulness"], strict=True)
    gains = [own - other for own, other in pairs]
    return MethodScores(
        method=name,
        faithfulness=mean_of(values["faithfulness"], -1, 1),
        over_random=mean_of(gains),
        gains=gains,
        deletion=mean_of(values["deletion"], 0, 1),
        insertion=mean_of(values["insertion"], 0, 1),
        pointing=share_of(values["pointing"]) if values["pointing"] else None,
        stability=mean_of(values["stability"], -1, 1) if values["stability"] else None,
        randomised=mean_of(values["randomised"], -1, 1) if values["randomised"] else None,
        passes=mean_of(values["passes"], 0),
        seconds=mean_of(values["seconds"], 0),
        cpu_seconds=mean_of(values["cpu_seconds"], 0),
        cautions=int(sum(values["cautions"])),
    )
