"""Every method on the same photos, for each photo's predicted class."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from protolens.audit.annotations import Annotations
from protolens.audit.methods import attribute, prepare
from protolens.audit.methods.base import Job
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
    return image + subject.spread * noise.clamp(-_NOISE_LIMIT, _NOISE_LIMIT)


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
            predicted = subject.predict(case.image)
            own = settings.model_copy(update={"seed": (settings.seed + 3 * index) % 2**31})
            self.jobs.append(Job(subject, case.image, Target("class", predicted), predicted, own))
        self._curves = [Curves(job) for job in self.jobs]
        self._regions = [
            annotations.region(case.file, case.photo.width, case.photo.height)
            for case in cases
            if annotations
        ]
        self._rechecks = rechecks
        self._shuffled = subject.with_shuffled_weights() if rechecks else subject

    def run(self, name: str, maps_kept: int = 0) -> Tally:
        tally = Tally()
        for index, job in enumerate(progress(self.jobs, f"Scoring {name}", len(self.jobs))):
            prepare(name, job)
            job.subject.calls.clear()
            wall, cpu, result = time.perf_counter(), time.process_time(), attribute(name, job)
            tally.add(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)
            tally.add(passes=job.subject.passes().total, cautions=bool(result.caution))
            order = ranks(coarse(result.map), job.settings.seed)
            deletion, insertion = self._curves[index].areas(order)
            tally.add(deletion=deletion, insertion=insertion, faithfulness=insertion - deletion)
            if self._regions:
                tally.add(pointing=points_at(order, self._regions[index]))
            if index < self._rechecks:
                tally.add(**self._recheck(name, job, result.map))
            if index < maps_kept:
                tally.maps.append(result.map)
        return tally

    def _recheck(self, name: str, job: Job, values: Tensor) -> dict[str, float]:
        """Each has a new seed, since a method's own sampling is part of its instability."""

        def again(offset: int, subject: Subject, image: Tensor) -> Tensor:
            settings = job.settings.model_copy(update={"seed": job.settings.seed + offset})
            return attribute(
                name, replace(job, subject=subject, image=image, settings=settings)
            ).map

        noisy = with_noise(job.subject, job.image, job.settings.seed)
        shaken = again(1, job.subject, noisy)
        untrained = again(2, self._shuffled, job.image)
        return {
            "stability": rank_correlation(coarse(values), coarse(shaken)),
            # Magnitudes, or a map that only changed its signs would pass.
            "randomised": rank_correlation(coarse(values.abs()), coarse(untrained.abs())),
        }


def summarise(name: str, tally: Tally, chance: Tally) -> MethodScores:
    values = tally.values
    gains = zip(values["faithfulness"], chance.values["faithfulness"], strict=True)
    return MethodScores(
        method=name,
        faithfulness=mean_of(values["faithfulness"], -1, 1),
        over_random=mean_of(own - other for own, other in gains),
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
