"""Several runs of one kind as one model, ready for export."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from protolens.data.photos import Photos
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry, photos_in
from protolens.training.features.backbone import Backbone, fingerprint
from protolens.training.features.sight import Sight
from protolens.training.models.addons import unit
from protolens.training.models.ensemble import Ensemble
from protolens.training.models.kinds import STAGES
from protolens.training.models.network import Network
from protolens.training.revision.refitting import lesson_for, measured
from protolens.training.runs import Run


class SideBySide(Backbone):
    """Backbones that were tuned apart. Each cell has the channels of them all."""

    def __init__(self, backbones: Sequence[Backbone]) -> None:
        nn.Module.__init__(self)
        self.members, first = nn.ModuleList(backbones), backbones[0]
        self.size, self.grid, self.architecture = first.size, first.grid, first.architecture
        self.channels = sum(each.channels for each in backbones)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        cells, pooled = zip(*(each(pixels) for each in self.members), strict=True)
        return torch.cat(cells, 2), torch.cat(pooled, 1)


def joined(runs: Sequence[Run], photos: Photos) -> Run:
    """The first run's prototypes keep their ids, and the others' are counted on from there."""
    if len(runs) == 1:
        return runs[0]
    _check_alike(runs)
    first, networks = runs[0], [run.network for run in runs]
    sight, centres = first.network.sight, first.network.class_centres.data
    channels = [slice(None)] * len(runs)
    if len({_sight_key(each) for each in networks}) > 1:
        if sight.chooser or any(each.backbone.grid != sight.grid for each in networks):
            raise UserError(
                "These runs look at different places of a photo, so they cannot be one model. "
                "Train them on the same photos, with the same --backbone and --box."
            )
        ends = [0, *accumulate(each.backbone.channels for each in networks)]
        channels = [slice(*each) for each in pairwise(ends)]
        sight = Sight(SideBySide([each.backbone for each in networks]))
        centres = unit(torch.cat([each.class_centres for each in networks], 1))
    members = [
        (member, own)
        for each, own in zip(networks, channels, strict=True)
        for member in (each.head.heads if isinstance(each.head, Ensemble) else [each.head])
    ]
    head = STAGES[first.record.kind].joined(*zip(*members, strict=True))
    network = Network(sight, head, len(centres)).requires_grad_(False).eval()
    network.class_centres.copy_(centres)
    network.widen_below.copy_(first.network.widen_below)

    prototypes = list(first.record.prototypes)
    for run in runs[1:]:
        start = 1 + max(each.id for each in prototypes)
        prototypes += [e.model_copy(update={"id": start + e.id}) for e in run.record.prototypes]
    decision = head.decision_record(first.record.labels, [each.id for each in prototypes])
    changes = {"prototypes": prototypes, "decision": decision, "held_out": None, "narrator": None}
    run = Run(first.record.model_copy(update=changes | {"manifest": _manifest(runs)}), network)
    if sight.chooser is None:
        return run
    return Run(measured(run.record, network, lesson_for(run, photos), "together"), network)


def _manifest(runs: Sequence[Run]) -> list[Entry]:
    """Backbones find other related photos, and so other splits. What any member learned is out."""
    learned = {entry.hash for run in runs for entry in run.record.photos("train")}
    entries = [
        each.model_copy(update={"split": "train"}) if each.hash in learned else each
        for each in runs[0].record.manifest
    ]
    if not photos_in(entries, "val"):
        raise UserError("These runs have no validation photo in common. Give DATA a val folder.")
    return entries


def _sight_key(network: Network) -> str:
    return fingerprint(network.chooser or nn.Module(), network.backbone.fingerprint())


def _check_alike(runs: Sequence[Run]) -> None:
    def traits(run: Run) -> dict[str, object]:
        record = run.record
        return {
            "kinds": record.kind,
            "classes": (record.labels, record.normal),
            "similarities": record.similarity,
            "sizes of image": (run.network.sight.size, record.levels, record.regions),
            "photos": {each.hash for each in record.photos("train") + record.photos("val")},
        }

    for name, value in traits(runs[0]).items():
        if any(traits(run)[name] != value for run in runs[1:]):
            raise UserError(f"These runs have different {name}, so they cannot be one model.")
    if len({fingerprint(run.network.head, "") for run in runs}) < len(runs):
        raise UserError("Two of these runs are the same model. Train each with another --seed.")
