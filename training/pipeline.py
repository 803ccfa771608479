"""The stages of training, in order, for both kinds and every recipe."""

import hashlib
import shutil
from pathlib import Path

import torch
from torch import Tensor

from protolens.data.manifest import Manifest
from protolens.data.photos import Photos
from protolens.schemas.errors import UserError
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry, RunRecord, photos_in
from protolens.training.features.backbone import Backbone
from protolens.training.features.cache import cache_folder
from protolens.training.features.statistics import gather_statistics
from protolens.training.features.store import FeatureStore
from protolens.training.loop.batches import Batches, epoch_size
from protolens.training.loop.batches.augmented import AugmentedBatches
from protolens.training.loop.batches.cached import CachedBatches
from protolens.training.loop.device import pick_device, rank, wait_for_ranks, world_size
from protolens.training.loop.fitting import Fitter, Objective
from protolens.training.loop.validation import Validation, class_indices, similarities_of
from protolens.training.models.addons import unit
from protolens.training.models.initialisation import initialise_from_statistics, new_head
from protolens.training.models.network import Network
from protolens.training.models.projection import describe_patches, project
from protolens.training.models.prototree import hierarchy as hierarchies
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.pruning import prune
from protolens.training.models.tesnet.head import TesNetHead
from protolens.training.models.tesnet.last_layer import LastLayerObjective, SimilarityBatches
from protolens.training.recipes import check_fits
from protolens.training.runs import CURVES, Run

# Photos that get a second, noisy view: one in ten, within these bounds.
_NOISY_VIEWS = 32, 400
_NOISY_CELLS = 64
# The last layer has few weights, so a sample of this many photos is plenty for it.
_LAST_LAYER_PHOTOS = 6000


def train(manifest: Manifest, recipe: Recipe, out: Path, overwrite: bool = False) -> Run:
    """Train and, on the first rank, write the run. Called again after a stop, it resumes."""
    check_fits(recipe, len(manifest.labels))
    if recipe.batch_size < world_size():
        raise UserError(f"A batch of {recipe.batch_size} cannot be shared by {world_size()} ranks.")
    job = recipe.model_dump_json() + "".join(each.model_dump_json() for each in manifest.entries)
    folder = (
        cache_folder("checkpoints")
        / hashlib.sha256(f"{job}{out.resolve()}".encode()).hexdigest()[:20]
    )
    fitter = Fitter(recipe, folder)
    fitter.seed("start")
    backbone = Backbone(recipe, download=True).to(pick_device())
    run = Training(manifest, recipe, backbone, fitter).from_scratch()
    wait_for_ranks()
    if rank() == 0:
        run.save(out, overwrite, folder / CURVES)
        shutil.rmtree(folder, ignore_errors=True)
    return run


class Training:
    def __init__(
        self, manifest: Manifest, recipe: Recipe, backbone: Backbone, fitter: Fitter
    ) -> None:
        self.manifest, self.recipe, self.backbone, self.fitter = manifest, recipe, backbone, fitter
        self.photos, self.labels = Photos(manifest.root), manifest.labels
        self.entries = photos_in(manifest.entries, "train")
        self.classes = class_indices(self.entries, self.labels)
        self.views: Tensor | None = None
        self.batches: Batches
        if recipe.frozen:
            self.read_features()
            self.batches = CachedBatches(
                recipe, self.classes, self.store, self.entries, self.statistics
            )
            self.views = self._noisy_views() if recipe.invariance else None
        else:
            self.batches = AugmentedBatches(recipe, self.classes, self.photos, self.entries)

    def read_features(self) -> None:
        """With the backbone as it is now, which from here on stays frozen."""
        held_out = photos_in(self.manifest.entries, "val")
        self.store = FeatureStore(self.backbone, self.photos)
        self.store.fill(self.entries + held_out)
        self.statistics = gather_statistics(self.store, self.entries, self.classes)
        self.validation = Validation(self.store, held_out, self.labels)

    def from_scratch(self) -> Run:
        recipe, hierarchy = self.recipe, None
        self.fitter.seed("head")
        if recipe.tree and recipe.tree.height is None:
            hierarchy = hierarchies.grow(self.statistics, recipe.tree.clusters_per_class)
        head = new_head(recipe, self.backbone.channels, len(self.labels), hierarchy)
        if recipe.frozen:
            jitter = None if self.views is None else self.views[1] - self.views[0]
            initialise_from_statistics(
                head, recipe, self.statistics, jitter, hierarchy, epoch_size(recipe, self.classes)
            )
        network = Network(self.backbone, head, len(self.labels)).to(self.backbone.mean.device)
        for number, stage in enumerate(recipe.stages, 1):
            self.fitter.fit(f"stage {number}", stage, self._objective(network), self.batches)
        if not recipe.frozen:
            self.read_features()
        network.requires_grad_(False).class_centres.copy_(unit(self.statistics.pooled_means))

        self.validation.measure("trained" if recipe.tesnet else "soft", head)
        if isinstance(head, TreeHead):
            kept = prune(head)
            self.validation.measure("pruned", head)
            if hierarchy is not None:
                hierarchies.encode_tree(head, kept, hierarchy, self.statistics)
        patches = project(head, recipe, self.store, self.entries, self.labels)
        head.settle()
        if isinstance(head, TreeHead) and hierarchy is not None:
            hierarchies.centre_thresholds(head, self.statistics)
        self.refit(network)
        prototypes = describe_patches(dict(sorted(patches.items())), self.store)
        record = RunRecord(
            kind=recipe.kind,
            labels=self.labels,
            similarity=recipe.similarity,
            grid=self.backbone.grid,
            prototypes=prototypes,
            decision=head.decision_record(self.labels, [each.id for each in prototypes]),
            recipe=recipe,
            data=str(self.manifest.root.resolve()),
            manifest=self.manifest.entries,
            stages=self.validation.stages,
            probe_accuracy=self.validation.probe_accuracy(self.statistics.probe),
            never_predicted=self.validation.never_predicted(head, self.entries),
        )
        return Run(record, network)

    def refit(self, network: Network) -> None:
        """All that follows projection: anchoring, then the last layer or the hard rules."""
        head = network.head
        head.anchored = True
        self.fitter.fit("anchoring", self.recipe.anchoring, self._objective(network), self.batches)
        head.settle()
        self.validation.measure("projected", head)
        if isinstance(head, TreeHead):
            self.validation.measure_hard_rules(head)
        elif isinstance(head, TesNetHead):
            sample = self._spread(_LAST_LAYER_PHOTOS)
            similarities = similarities_of(head, self.store, sample).cpu()
            batches = SimilarityBatches(
                self.recipe, class_indices(sample, self.labels), similarities
            )
            self.fitter.fit(
                "last layer", head.settings.last_layer, LastLayerObjective(network), batches
            )
            self.validation.measure("last layer", head)

    def _objective(self, network: Network) -> Objective:
        return Objective(network, self.recipe.invariance, self.views)

    def _spread(self, count: int) -> list[Entry]:
        """Every class's first photo, and an even sample of all, whatever the seed."""
        ordered = sorted(self.entries, key=lambda entry: entry.hash)
        firsts = {entry.label: entry for entry in reversed(ordered)}
        return list(dict.fromkeys([*firsts.values(), *ordered[:count]]))

    def _noisy_views(self) -> Tensor:
        least, most = _NOISY_VIEWS
        count = min(max(len(self.entries) // 10, least), most)
        sample = sorted(self.entries, key=lambda entry: entry.hash)[:count]
        noisy = FeatureStore(self.backbone, self.photos, noisy=True)
        noisy.fill(sample)
        pairs = []
        for clean, other in zip(self.store.stream(sample), noisy.stream(sample), strict=True):
            salient = clean.saliency.topk(min(_NOISY_CELLS, clean.saliency.shape[1])).indices
            rows = torch.arange(len(salient))[:, None]
            pairs.append(
                torch.stack([clean.cells[rows, salient], other.cells[rows, salient]]).flatten(1, 2)
            )
        return torch.cat(pairs, 1).cpu()
