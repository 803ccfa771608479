"""Attribution methods, by name."""

import warnings
from collections.abc import Sequence

from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.methods import (
    anchors,
    cam,
    fgvis,
    gradients,
    learned,
    masks,
    perturbation,
    references,
    relevance,
)
from protolens.audit.methods.base import Attribution, Job, Method, Together, seeded
from protolens.audit.subject import Subject
from protolens.schemas.errors import UserError

_MODULES = (anchors, cam, fgvis, gradients, learned, masks, perturbation, references, relevance)
_FOUND = {method.name: method for module in _MODULES for method in module.METHODS}
METHODS: dict[str, Method] = {name: _FOUND[name] for name in METHOD_NAMES}


def refusal(name: str, subject: Subject) -> str | None:
    """Why a method would be unsound on this backbone, if it would, and what to use."""
    cause = METHODS[name].refusal(subject)
    return cause and f"{name} {cause}"


def prepare(name: str, job: Job) -> None:
    """Do once what all images share, such as training a helper network."""
    if cause := refusal(name, job.subject):
        raise UserError(cause)
    METHODS[name].prepare(job)


def attribute(name: str, job: Job) -> Attribution:
    return attribute_batch(name, [job])[0]


def batches(name: str, jobs: Sequence[Job]) -> list[Sequence[Job]]:
    """The jobs, in the groups that this method can explain at once."""
    size = jobs[0].subject.gradient_batch if isinstance(METHODS[name].explain, Together) else 1
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def attribute_batch(name: str, jobs: Sequence[Job]) -> list[Attribution]:
    """For one of the `batches`. The maps are on the CPU."""
    first, method = jobs[0], METHODS[name]
    prepare(name, first)
    with (
        seeded(first.settings.seed, first.subject.device),
        first.subject.showing_progress(name, len(jobs) * method.budget(first.effort).total),
        warnings.catch_warnings(),
    ):
        # captum announces every hook that it sets.
        warnings.filterwarnings("ignore", "Setting (forward, )?backward hooks")
        if isinstance(method.explain, Together):
            results = [Attribution(each) for each in method.explain.maps(jobs)]
        else:
            results = [method.explain(job) for job in jobs]
    return [_checked(name, each) for each in results]


def _checked(name: str, result: Attribution) -> Attribution:
    values = result.map.detach().float().cpu()
    if not values.isfinite().all():
        raise UserError(f"{name} has no finite answer for this image. Use occlusion.")
    flat = "The map is flat: it prefers no place." if values.min() == values.max() else None
    return Attribution(values, result.findings, result.caution or flat)
