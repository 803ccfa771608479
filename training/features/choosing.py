"""Finding by trial how to see: where to look, how small a region can be, and how cheap."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import safetensors.torch
import torch

from protolens.data.marking import Marking
from protolens.runtime.storage import file_hash, whole_file
from protolens.schemas.reasoning import Regions
from protolens.schemas.recipe import Recipe
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Backbone
from protolens.training.features.cache import cache_folder
from protolens.training.features.chooser import GLANCES, Chooser, new_glance
from protolens.training.features.sight import Sight
from protolens.training.features.store import WholePhotoStore
from protolens.training.features.teaching import taught_choosers
from protolens.training.features.trial import Trial
from protolens.training.loop.device import (
    sum_over_ranks,
    world_size,
)

# Shares of a photo's side. The last holds under half its area, the most that a bundle may show.
SIDES = (0.35, 0.5, 0.7)
# A side is too small if more photos than this need the wide look. The largest is a last resort.
_MOST_WIDENED = (0.1, 0.3)
# Shares of the recipe's size of a region to try, and the accuracy that less work may cost.
_SIZES, _THRIFT = (2 / 3, 1 / 2), 0.005
# Photos that teach the chooser, and the fewest of a class that are worth comparing.
_TEACHING, _PER_CLASS = 1500, 12
# Each trial encodes a sixth of the photos, within these bounds.
_LEAST_TRIED, _MOST_TRIED = 240, 1000
_OF_THE_HEAD = {"tolerance", "haste", "wide_share", "first_only_share"}
# Part of the cache's key: raise it when the same photos would give another sight.
_VERSION = 2


def best_sight(
    recipe: Recipe, whole: WholePhotoStore, entries: list[Entry], masks: Marking
) -> Sight:
    """For these training photos. It comes from the cache, if they have been tried before."""
    if (settings := recipe.regions) is None:
        return Sight(whole.backbone)

    def backbone(size: int) -> Backbone:
        # Random weights, too, must be the same each time.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            return Backbone(recipe, size, download=True).to(whole.device)

    job = [_VERSION, whole.key, settings.model_dump(exclude=_OF_THE_HEAD)]
    job += [(each.hash, each.label, each.group) for each in entries]
    job += [(photo, *map(file_hash, files)) for photo, files in sorted(masks.files.items())]
    key = hashlib.sha256(repr(job).encode()).hexdigest()[:20]
    file = cache_folder("choosers") / f"{key}.safetensors"
    if sum_over_ranks(torch.tensor(float(file.exists()))) < world_size():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            best = _try_all(recipe, whole, entries, masks, cache(backbone))
        assert best.chooser
        assert best.regions
        notes = {"regions": best.regions.model_dump_json()}
        with whole_file(file) as draft:
            draft.write_bytes(safetensors.torch.save(best.chooser.interest.state_dict(), notes))
    os.utime(file)
    with safetensors.safe_open(file, "pt") as stored:
        sight = Sight.of(
            Regions.model_validate_json(stored.metadata()["regions"]), recipe, backbone
        )
    assert sight.chooser
    sight.chooser.interest.load_state_dict(safetensors.torch.load_file(file))
    return sight


def _try_all(
    recipe: Recipe,
    whole: WholePhotoStore,
    entries: list[Entry],
    masks: Marking,
    backbone: Callable[[int], Backbone],
) -> Sight:
    """First what to look at, then the smallest side that will do, and then the least work."""
    settings = recipe.regions
    assert settings is not None
    sides = SIDES if settings.may_widen else (min(settings.box or 1, SIDES[-1]),)
    count = min(max(len(entries) // 6, _LEAST_TRIED), _MOST_TRIED)
    trial, full = Trial(whole, _sample(entries, count)), backbone(settings.size)
    names = [name for name in GLANCES if settings.thrifty or name == "close"]
    glances = [new_glance(backbone, settings, name) for name in names]
    masked = [entry for entry in entries if entry in masks]
    teaching = list(dict.fromkeys(_sample(entries, _TEACHING) + masked[:_TEACHING]))
    like = Chooser(glances[0], settings.count, settings.size, sides[0])
    tried = [
        trial.run(full, each) for each in taught_choosers(glances, like, whole, teaching, masks)
    ]
    results = min(tried, key=lambda each: trial.loss(each[-1].cosines))
    for limit, larger in zip(_MOST_WIDENED, sides[1:], strict=False):
        if trial.widened(results[-1].cosines) > limit:
            results = trial.run(full, results[-1].chooser.resized(settings.size, larger))
    best, chooser = results[-1], results[-1].chooser
    if settings.thrifty:
        enough = trial.merit(best.cosines) - _THRIFT
        for size in dict.fromkeys([settings.size, *map(full.scaled_size, _SIZES)]):
            if size != settings.size:
                results = trial.run(backbone(size), chooser.resized(size, chooser.side))
            if not (good := [each for each in results if trial.merit(each.cosines) >= enough]):
                break
            best = min(best, *good, key=lambda each: each.work)
    return Sight(backbone(best.chooser.windows.size).cut_to(best.depth), best.chooser)


def _sample(entries: list[Entry], count: int) -> list[Entry]:
    """About `count` photos, class by class. Of very many classes it takes only some."""
    by_label = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.hash):
        by_label[entry.label].append(entry)
    labels = sorted(by_label, key=lambda label: hashlib.sha256(label.encode()).digest())
    each = max(count // len(labels), _PER_CLASS)
    return [entry for label in labels[: max(count // each, 2)] for entry in by_label[label][:each]]
