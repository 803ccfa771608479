"""Anchors: superpixels that keep the prediction, whichever of the others turn grey."""

from collections.abc import Callable

import torch
from torch import Tensor

from protolens.audit.methods.anchor_search import PRECISION, PROOF, Search
from protolens.audit.methods.base import Attribution, Job, Method, scaled
from protolens.audit.methods.perturbation import superpixels, switched
from protolens.schemas.audit import Budget
from protolens.schemas.errors import UserError

REGIONS = 16
# A prototype's match holds while its similarity falls by no more than this share.
_SLACK = 0.1


def anchors(job: Job) -> Attribution:
    """1 on the anchor's first region, down to 1/2 on its last, and 0 elsewhere."""
    if job.target.kind == "class" and not job.is_prediction:
        raise UserError(
            "anchors explains why a prediction holds, and this class is not the prediction. "
            "Use shap."
        )
    regions = superpixels(job.image, REGIONS)
    total = int(regions.max()) + 1
    anchor = Search(
        holds(job, regions), total, _budget(job.effort) - (job.target.kind != "class")
    ).run()
    values = torch.zeros(total)
    values[list(anchor.regions)] = torch.linspace(1, 0.5, len(anchor.regions))
    findings = {"precision": anchor.precision, "coverage": 0.5 ** len(anchor.regions)}
    caution = f"No anchor was shown to reach a precision of {PRECISION}. Raise --effort."
    return Attribution(values[regions], findings, None if anchor.proven else caution)


def holds(job: Job, regions: Tensor) -> Callable[[Tensor], Tensor]:
    """Whether the prediction stays [N] when the regions that are off [N, S] turn grey."""
    subject, target = job.subject, job.target
    whole = None if target.kind == "class" else job.score(job.image)

    def test(switches: Tensor) -> Tensor:
        features = subject.probe(switched(job, switches, regions))
        if whole is not None:
            return subject.read_score(features, target) >= whole - _SLACK * whole.abs()
        return subject.read_label(features) == target.index

    return lambda switches: torch.cat(
        [test(batch) for batch in switches.split(subject.batch)]
    ).cpu()


def _budget(effort: float) -> int:
    return scaled(800, effort, least=PROOF + 40)


METHODS = [Method("anchors", anchors, lambda effort: Budget(forward=_budget(effort)))]
