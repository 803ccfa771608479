"""The two maps to compare with: the model's own explanation, and chance."""

import torch
from torch import Tensor

from protolens.audit.methods.base import Attribution, Job, Method, enlarge
from protolens.audit.placing import box_of, heat_maps
from protolens.schemas.audit import Budget
from protolens.schemas.errors import UserError
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.tesnet.head import TesNetHead

# This share of a term follows its heat map, only to rank the pixels that the boxes leave tied.
_HEAT = 0.01
_RANDOM_SIDE = 14


def prototype(job: Job) -> Attribution:
    """Each term of the served explanation, spread over its box. The map sums to the terms."""
    subject, size = job.subject, job.subject.size
    regions = subject.regions(job.image)
    matches = subject.match(subject.features(job.image, exact=True, regions=regions))
    terms = term_weights(job, matches.similarities) * matches.similarities[0]
    columns = terms.nonzero()[:, 0]
    terms, cells = terms[columns].cpu(), matches.cells[0, columns]
    maps = matches.maps[0][:, columns].cpu()
    heat = heat_maps(subject, maps, regions[0])
    heat = heat - heat.amin((1, 2), keepdim=True) + 1e-9
    heat = torch.einsum("p,pyx->yx", terms, heat / heat.mean((1, 2), keepdim=True))
    result = _HEAT * enlarge(heat[None, None], size)[0, 0] / size**2
    for cell, term, own in zip(cells.tolist(), terms.tolist(), maps.T, strict=True):
        x0, y0, x1, y1 = box_of(subject, cell, regions[0], own)
        result[y0:y1, x0:x1] += (1 - _HEAT) * term / ((x1 - x0) * (y1 - y0))
    absent = "Every prototype on the path is absent, so the explanation names no place."
    return Attribution(result, caution=None if len(columns) else absent)


def term_weights(job: Job, similarities: Tensor) -> Tensor:
    """[P]: TesNet's class weights, or 1 for the closest patch of each yes on the class's path."""
    head, index = job.subject.head, int(job.target.index)
    if job.target.kind == "prototype":
        return (torch.arange(similarities.shape[1]) == index).to(similarities)
    if isinstance(head, TesNetHead):
        return head.weights[index]
    assert isinstance(head, TreeHead)
    own = head.leaf_classes() == index
    if not own.any():
        raise UserError("The tree has no leaf for this class, so it has no path. Use occlusion.")
    leaf = head.decide(similarities)["leaf"][0] - len(head.child_ids)
    if not own[leaf]:
        leaf = head.log_reach(similarities)[0].where(own, -torch.inf).argmax()
    asked = head.questions[head.turns[leaf] > 0]
    closest = asked.gather(1, similarities[0, asked].argmax(1, keepdim=True))
    return closest[:, 0].bincount(minlength=similarities.shape[1]).to(similarities)


def random(job: Job) -> Attribution:
    """Smooth, because scattered pixels would destroy any score by their noise alone."""
    coarse = torch.rand(1, 1, _RANDOM_SIDE, _RANDOM_SIDE)
    return Attribution(enlarge(coarse, job.subject.size)[0, 0])


METHODS = [
    Method("prototype", prototype, lambda _: Budget(forward=1), additive=True),
    Method("random", random, lambda _: Budget()),
]
