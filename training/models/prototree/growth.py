"""Second chances: a leaf that other classes stray into asks about those classes too.

It asks questions that the tree already has, with other thresholds, so no patch is added.
S is the number of practice photos, which are the training features with heavy noise.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from protolens.schemas.recipe import Growth
from protolens.training.loop.device import sum_over_ranks
from protolens.training.loop.lesson import Lesson
from protolens.training.models.prototree import shape
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.shape import Branch, Fork

_PRACTICE_PER_CLASS, _LEAST_PRACTICE, _MOST_PRACTICE = 500, 8000, 100_000
# A leaf may ask about its commonest classes, at thresholds in steps of 1 / _BINS.
_CANDIDATES, _BINS = 6, 50
_LEAST_SIDE, _LEAST_GAIN = 4, 3
# Of a new leaf. As a logit, it leaves no doubt of the class.
_COUNT = 15.0


class _Practice(NamedTuple):
    leaves: Tensor  # [S]
    likeness: Tensor  # [S, K]: the similarity in each class's own question
    targets: Tensor  # [S, K]

    def mass(self, leaves: int) -> Tensor:
        """[leaves, K]: how much of each class each leaf gets."""
        empty = self.targets.new_zeros(leaves, self.targets.shape[1])
        return sum_over_ranks(empty.index_add(0, self.leaves, self.targets))

    def after(self, level: _Level) -> _Practice:
        about, line, yes = (each[self.leaves] for each in level)
        absent = self.likeness.gather(1, about[:, None])[:, 0] <= line
        return self._replace(leaves=torch.where(yes < 0, self.leaves, yes + absent))


class _Level(NamedTuple):
    """For each leaf so far."""

    about: Tensor  # the class that it asks about
    threshold: Tensor
    yes: Tensor  # the new leaf for a yes, before the one for a no. -1 if it asks nothing.


def class_questions(head: TreeHead) -> dict[int, int]:
    """Each class's own question, by its rank among the questions' columns, which never changes."""
    classes, nodes = head.leaf_classes().tolist(), len(head.child_ids)
    ranks = head.questions[:, 0].unique(return_inverse=True)[1].tolist()
    leading = zip(head.child_ids[:, 0].tolist(), ranks, strict=True)
    return {classes[yes - nodes]: rank for yes, rank in leading if yes >= nodes}


@torch.no_grad()
def grow_leaves(
    head: TreeHead, lesson: Lesson, settings: Growth, about: dict[int, int], depth: int
) -> None:
    """Split greedily on some practice photos, and keep what pays on others.

    `about` is what `class_questions` gave before any growth.
    """
    asked, classes = head.asked(), head.leaf_classes().tolist()
    ranks = head.questions[:, 0].unique(return_inverse=True)[1].tolist()
    own = {label: ranks.index(rank) for label, rank in about.items()}
    practice, levels, count = _practise(head, lesson, settings, own), [], len(classes)
    for _ in range(depth):
        levels.append(_best_splits(practice, count))
        practice, count = practice.after(levels[-1]), count + 2 * int((levels[-1].yes >= 0).sum())
    practice = _practise(head, lesson, settings, own)
    splits: dict[int, tuple[int, float, int]] = {}
    for level in levels:
        practice, rows = practice.after(level), zip(*(e.tolist() for e in level), strict=True)
        splits |= {leaf: row for leaf, row in enumerate(rows) if row[2] >= 0}
    mass = practice.mass(count)
    mass, thresholds = (mass / mass.sum()).cpu(), head.thresholds.tolist()

    def pruned(leaf: int) -> tuple[Branch, float]:
        """The cheapest subtree, and its cost. `mass` gains the rows of the leaves that split."""
        if leaf not in splits:
            return leaf, float(mass[leaf].sum() - mass[leaf].max())
        label, threshold, yes = splits[leaf]
        (present, one), (absent, other) = pruned(yes), pruned(yes + 1)
        here = mass[leaf] = mass[yes] + mass[yes + 1]
        cost = one + other + settings.step_cost * here.sum() + settings.question_cost / len(here)
        if (alone := float(here.sum() - here.max())) <= cost:
            return leaf, alone
        asked.append(asked[own[label]])
        thresholds.append(threshold)
        return Fork(len(asked) - 1, present, absent), float(cost)

    root, grown = head.root(), [pruned(leaf)[0] for leaf in range(len(classes))]
    labels = mass.argmax(1)
    affirmed = {
        yes - len(ranks)
        for node, yes in enumerate(head.child_ids[:, 0].tolist())
        if yes >= len(ranks) and about.get(classes[yes - len(ranks)]) == ranks[node]
    }
    for leaf, branch in enumerate(grown):
        # A class must not lose a leaf that its own question leads to.
        if leaf not in affirmed or classes[leaf] in labels[shape.leaves(branch)]:
            root = shape.replacing(root, leaf, branch)
    added = _COUNT * functional.one_hot(labels[len(classes) :], mass.shape[1]).to(head.counts)
    head.rearrange(root, torch.cat([head.counts, added]), asked, added.new_tensor(thresholds))


def _practise(head: TreeHead, lesson: Lesson, settings: Growth, own: dict[int, int]) -> _Practice:
    batches, classes = lesson.batches.with_noise(settings.noise), len(lesson.labels)
    count = min(max(_PRACTICE_PER_CLASS * classes, _LEAST_PRACTICE), _MOST_PRACTICE)
    epochs = itertools.chain.from_iterable(batches.epoch() for _ in itertools.count())
    # A class without a question of its own is like nothing, and so is never asked about.
    nodes, parts = [own.get(label, -1) for label in range(classes)], []
    for indices in itertools.islice(epochs, count // lesson.recipe.batch_size):
        cells, targets = (part.to(head.turns.device) for part in batches.batch(indices))
        closest = head.closest(head.match(cells).similarities)
        likeness = functional.pad(closest, (0, 1), value=-1)[:, nodes]
        parts.append((head.greedy_leaf(closest), likeness, targets))
    return _Practice(*map(torch.cat, zip(*parts, strict=True)))


def _best_splits(practice: _Practice, leaves: int) -> _Level:
    """By Gini's criterion, among the questions whose yes speaks for the class asked about."""
    common = practice.mass(leaves).topk(min(_CANDIDATES, practice.targets.shape[1])).indices
    count, theirs = common.shape[1], common[practice.leaves]
    bins = (practice.likeness.gather(1, theirs) * _BINS).ceil().long().clamp(1, _BINS) - 1
    shares = practice.targets.gather(1, theirs)
    shares = torch.cat([shares, 1 - shares.sum(1, keepdim=True)], 1).repeat_interleave(count, 0)
    cells = (practice.leaves[:, None] * count + torch.arange(count).to(bins)) * _BINS + bins
    table = shares.new_zeros(leaves * count * _BINS, count + 1).index_add(
        0, cells.flatten(), shares
    )
    # [leaves, question, threshold, class], the last class being all the others
    no = sum_over_ranks(table).view(leaves, count, _BINS, -1).cumsum(2)
    yes = no[:, :, -1:] - no

    def purity(side: Tensor) -> Tensor:
        return side[..., :-1].square().sum(3) / (side.sum(3) + 3)

    def own_share(side: Tensor) -> Tensor:
        return side[..., :-1].diagonal(dim1=1, dim2=3).mT / (side.sum(3) + 1e-6)

    sound = (own_share(yes) > own_share(no)) & (yes.sum(3).minimum(no.sum(3)) >= _LEAST_SIDE)
    gains = (purity(yes) + purity(no) - purity(no[:, :, -1:])).where(sound, 0)
    gain, best = gains.flatten(1).max(1)
    splitting = gain > _LEAST_GAIN
    return _Level(
        common.gather(1, best[:, None] // _BINS)[:, 0],
        (best % _BINS + 1) / _BINS,
        (leaves + 2 * (splitting.cumsum(0) - 1)).where(splitting, -1),
    )
