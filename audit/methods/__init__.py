"""Attribution methods, by name."""

import warnings

from torch import nn

from protolens.audit.method_names import METHOD_NAMES
from protolens.audit.methods import (
    anchors,
    fgvis,
    gradients,
    learned,
    masks,
    perturbation,
    references,
    relevance,
)
from protolens.audit.methods.base import Attribution, Job, Method, seeded
from protolens.audit.methods.rectified import obstacle
from protolens.audit.subject import Subject
from protolens.schemas.errors import UserError

_MODULES = (anchors, fgvis, gradients, learned, masks, perturbation, references, relevance)
_FOUND = {method.name: method for module in _MODULES for method in module.METHODS}
METHODS: dict[str, Method] = {name: _FOUND[name] for name in METHOD_NAMES}
_INSTEAD = {"fgvis": "meaningful-perturbation", "lrp": "shap", "deeplift": "shap"}


def refusal(name: str, subject: Subject) -> str | None:
    """Why a method would be unsound on this backbone, if it would."""
    if METHODS[name].relu_only and (cause := obstacle(subject)):
        return (
            f"{name} has rules for convolutions, ReLUs and pooling only, and "
            f"{subject.record.recipe.backbone} {cause}. Use {_INSTEAD.get(name, 'smoothgrad')}."
        )
    if name == "cam" and any(isinstance(each, nn.LayerNorm) for each in subject.network.modules()):
        return (
            "cam takes a large feature for strong evidence, which does not hold after the layer "
            f"normalisation of {subject.record.recipe.backbone}: its map can be inverted. "
            "Use occlusion."
        )
    return None


def prepare(name: str, job: Job) -> None:
    """Do once what all images share, such as training a helper network."""
    if cause := refusal(name, job.subject):
        raise UserError(cause)
    METHODS[name].prepare(job)


def attribute(name: str, job: Job) -> Attribution:
    prepare(name, job)
    method = METHODS[name]
    with (
        seeded(job.settings.seed),
        job.subject.showing_progress(name, method.budget(job.effort).total),
        warnings.catch_warnings(),
    ):
        # captum announces every hook that it sets.
        warnings.filterwarnings("ignore", "Setting (forward, )?backward hooks")
        result = method.explain(job)
    values = result.map.detach().float().cpu()
    if not values.isfinite().all():
        raise UserError(f"{name} has no finite answer for this image. Use occlusion.")
    flat = "The map is flat: it prefers no place." if values.min() == values.max() else None
    return Attribution(values, result.findings, result.caution or flat)
