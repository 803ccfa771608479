"""Teaching the chooser, and finding by trial how small its regions can be."""

import hashlib
import os
from collections import defaultdict
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from protolens.runtime.parallel import progress
from protolens.runtime.storage import whole_file
from protolens.schemas.recipe import RegionSettings
from protolens.schemas.run import Entry
from protolens.training.features.backbone import Backbone, fingerprint, summarise
from protolens.training.features.cache import cache_folder
from protolens.training.features.chooser import Chooser, Glance
from protolens.training.features.relevance import class_relevance
from protolens.training.features.scatter import held_out_cosines
from protolens.training.features.store import RegionStore, WholePhotoStore
from protolens.training.loop.concatenation import concatenate
from protolens.training.loop.device import from_first_rank, on_each_core, sum_over_ranks, world_size

# Shares of a photo's side. The last holds under half its area, the most that a bundle may show.
SIDES = (0.35, 0.5, 0.7)
# A side is too small if more photos than this need the wide look. The largest is a last resort.
_MOST_WIDENED = (0.1, 0.3)
# Photos that teach the chooser, and the fewest of a class that are worth comparing.
_TEACHING, _PER_CLASS = 1500, 12
# Each trial encodes a sixth of the photos, within these bounds.
_LEAST_TRIED, _MOST_TRIED = 240, 1000
_FOLDS, _SHARPNESS = 5, 20.0
# The accuracy that regions may cost a probe. Every kind shares it, and so the cached regions.
_TOLERANCE = 0.015
_NEGLIGIBLE = 0.004
# Part of the cache's key: raise it when the same photos would give another chooser.
_VERSION = 1


@dataclass(frozen=True)
class Trials:
    settings: RegionSettings
    whole: WholePhotoStore
    backbone: Backbone  # at the size of a region
    glance: Glance
    entries: list[Entry]  # the training photos

    def best_chooser(self) -> Chooser:
        """From the cache, if these photos have been tried before."""
        job = [_VERSION, self.settings.count, self.settings.box, self.whole.key, self.backbone.size]
        job += [f"{each.hash} {each.label} {each.group}" for each in self.entries]
        key = fingerprint(self.glance, repr(job))
        file = cache_folder("choosers") / f"{key}.safetensors"
        if sum_over_ranks(torch.tensor(float(file.exists()))) < world_size():
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)
                best = self._try_all()
            side = torch.tensor(best.side, dtype=torch.float64)
            with whole_file(file) as draft:
                draft.write_bytes(
                    safetensors.torch.save(best.interest.state_dict() | {"side": side})
                )
        os.utime(file)
        weights = safetensors.torch.load_file(file)
        chooser = self._chooser(float(weights.pop("side")))
        chooser.interest.load_state_dict(weights)
        return chooser

    def _try_all(self) -> Chooser:
        """First what to look at, and then the smallest size that will do."""
        box = self.settings.box or 1
        sides = SIDES if self.settings.may_widen else (min(box, SIDES[-1]),)
        count = min(max(len(self.entries) // 6, _LEAST_TRIED), _MOST_TRIED)
        trial = _Trial(self, _sample(self.entries, count))
        tried = [(each, trial.cosines(each)) for each in self._taught(sides[0])]
        best, cosines = min(tried, key=lambda pair: trial.loss(pair[1]))
        for limit, larger in zip(_MOST_WIDENED, sides[1:], strict=False):
            if trial.widened(cosines) <= limit:
                break
            best, interest = self._chooser(larger), best.interest
            best.interest = interest
            cosines = trial.cosines(best) if larger != sides[-1] else cosines
        return best

    def _taught(self, side: float) -> list[Chooser]:
        """The backbone's own saliency keeps a chooser off the clutter, but overlooks a defect."""
        sample, choosers = _sample(self.entries, _TEACHING), [self._chooser(side) for _ in range(2)]
        windows, device = choosers[0].windows, self.whole.device

        def glance_at(entry: Entry) -> Tensor:
            canvas = torch.tensor(self.whole.photos.decode(entry, windows.canvas).pixels[None])
            return self.glance(windows.whole(canvas.to(device))).cpu().bfloat16()

        glances = progress(on_each_core(glance_at, sample), "Glancing", len(sample))
        cells = concatenate(glances, len(sample))
        relevance = class_relevance(self.whole, sample)
        saliency = concatenate((each.saliency for each in self.whole.stream(sample)), len(sample))
        choosers[0].fit(cells, relevance * saliency.cpu())
        choosers[1].fit(cells, relevance**3)
        return choosers

    def _chooser(self, side: float) -> Chooser:
        return Chooser(self.glance, self.settings, side).to(self.whole.device)


class _Trial:
    """Probes on the regions of some photos, cross-validated, beside one on the whole photos."""

    def __init__(self, trials: Trials, entries: list[Entry]) -> None:
        self._trials, self._entries = trials, entries
        labels = list(dict.fromkeys(entry.label for entry in entries))
        self._classes = torch.tensor([labels.index(entry.label) for entry in entries])
        groups = [entry.hash if entry.group is None else entry.group for entry in entries]
        folds = {group: number % _FOLDS for number, group in enumerate(dict.fromkeys(groups))}
        self._folds = torch.tensor([folds[group] for group in groups])
        summaries = concatenate(map(summarise, trials.whole.stream(entries)), len(entries))
        self._whole_right = self._held_out(summaries).argmax(1) == self._classes

    def cosines(self, chooser: Chooser) -> Tensor:
        store = RegionStore(self._trials.backbone, chooser, self._trials.whole.photos, wide=False)
        store.fill(self._entries)
        return self._held_out(store.load(self._entries).pooled.cpu())

    def loss(self, cosines: Tensor) -> float:
        return float(torch.nn.functional.cross_entropy(_SHARPNESS * cosines, self._classes))

    def widened(self, cosines: Tensor) -> float:
        """The share of photos, the least sure, to see whole for the rest to cost little."""
        best, second = cosines.topk(2).values.unbind(1)
        right, target = cosines.argmax(1) == self._classes, self._whole_right.float().mean()
        count = fewest_to_widen(best - second, right, self._whole_right, target - _TOLERANCE)
        return count / len(cosines)

    def _held_out(self, summaries: Tensor) -> Tensor:
        return from_first_rank(held_out_cosines(summaries, self._classes, self._folds))


def fewest_to_widen(
    margins: Tensor, right: Tensor, right_if_wide: Tensor, target: Tensor, worth: float = 1
) -> int:
    """How many photos, the least margin first, need the wide look for an accuracy of `target`.

    If no number is enough, it is the first that does about as well as any. It goes on while
    each wide look mends `worth` of an answer.
    """
    gains = (right_if_wide.long() - right.long())[margins.argsort(stable=True)]
    correct = right.sum() + torch.cat([gains.new_zeros(1), gains.cumsum(0)])
    enough = min(float(target) * len(right), int(correct.max()) - _NEGLIGIBLE * len(right))
    worthwhile = (correct - worth * torch.arange(len(correct))).argmax()
    return max(int((correct >= enough).long().argmax()), int(worthwhile))


def _sample(entries: list[Entry], count: int) -> list[Entry]:
    """About `count` photos, class by class. Of very many classes it takes only some."""
    by_label = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.hash):
        by_label[entry.label].append(entry)
    labels = sorted(by_label, key=lambda label: hashlib.sha256(label.encode()).digest())
    each = max(count // len(labels), _PER_CLASS)
    return [entry for label in labels[: max(count // each, 2)] for entry in by_label[label][:each]]
