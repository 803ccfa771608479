"""Cutting a tree down by what its leaves learned."""

import math

import torch
from torch import Tensor

from protolens.schemas.errors import UserError
from protolens.training.models.projection import Patch
from protolens.training.models.prototree import shape
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.shape import Branch, Fork

# Two thresholds for one question lie at least this far apart, so that photos fall between them.
_NARROWEST = 0.01


def decisive_leaves(counts: Tensor) -> set[int]:
    """Leaves whose best class is clearly above chance: 2 / K, capped for very few classes."""
    classes = counts.shape[1]
    least = min(2 / classes, (1 + 1 / classes) / 2)
    return set((counts.softmax(1).amax(1) > least).nonzero()[:, 0].tolist())


def merged(branch: Branch, counts: Tensor) -> Branch:
    """Join sibling leaves of one class into the first, adding to its row of `counts`."""
    if isinstance(branch, int):
        return branch
    present, absent = merged(branch.present, counts), merged(branch.absent, counts)
    both_leaves = isinstance(present, int) and isinstance(absent, int)
    if both_leaves and counts[present].argmax() == counts[absent].argmax():
        counts[present] += counts[absent]
        return present
    return Fork(branch.node, present, absent)


def busiest_leaves(leaves: list[int], counts: Tensor, spare: int) -> set[int]:
    """Each class's most used leaf, and the `spare` most used of the others."""
    mass, classes = counts.max(1)
    ranked = sorted(leaves, key=lambda leaf: -float(mass[leaf]))
    main = set({int(classes[leaf]): leaf for leaf in reversed(ranked)}.values())
    return main | set([leaf for leaf in ranked if leaf not in main][:spare])


@torch.no_grad()
def prune(head: TreeHead) -> list[int]:
    """Shrink `head` in place. Returns the former index of each leaf that is left."""
    counts = head.counts.clone()
    root = shape.keeping(head.root(), decisive_leaves(counts))
    if root is not None and head.settings.spare_leaves is not None:
        root = merged(root, counts)
        spare = math.ceil(head.settings.spare_leaves * counts.shape[1])
        root = shape.keeping(root, busiest_leaves(shape.leaves(root), counts, spare))
        root = root if root is None else merged(root, counts)
    if root is None or len(counts[shape.leaves(root)].argmax(1).unique()) < 2:
        raise UserError(
            "The tree did not learn to tell any two classes apart, so pruning would leave nothing. "
            "Train for more epochs, or check the labels."
        )
    head.rearrange(root, counts, head.asked())
    head.pruned = True
    return shape.leaves(root)


def drop_foregone_questions(head: TreeHead) -> None:
    """A question that is asked again goes, if other answers settle it or make it needless."""
    asked, thresholds = head.asked(), head.thresholds.tolist()
    classes = head.leaf_classes().tolist()

    def alike(one: Branch, other: Branch) -> bool:
        return isinstance(one, int) and isinstance(other, int) and classes[one] == classes[other]

    def needed(fork: Fork) -> Branch:
        """If both sides of its threshold lead to one class, only the next threshold counts."""
        node, yes, no = fork
        if isinstance(no, Fork) and asked[no.node] == asked[node] and alike(yes, no.present):
            return no._replace(present=yes)
        if isinstance(yes, Fork) and asked[yes.node] == asked[node] and alike(no, yes.absent):
            return yes._replace(absent=no)
        return fork

    def open_part(branch: Branch, known: dict[int, tuple[float, float]]) -> Branch:
        if isinstance(branch, int):
            return branch
        question, line = asked[branch.node][0], thresholds[branch.node]
        low, high = known.get(question, (-math.inf, math.inf))
        if not low + _NARROWEST < line < high - _NARROWEST:
            return open_part(branch.present if line - low < high - line else branch.absent, known)
        present = open_part(branch.present, known | {question: (line, high)})
        absent = open_part(branch.absent, known | {question: (low, line)})
        return needed(Fork(branch.node, present, absent))

    head.rearrange(open_part(head.root(), {}), head.counts, asked)


def without_repeats(head: TreeHead, patches: list[Patch]) -> list[Patch]:
    """Where projection has given a question the same patch twice, it keeps one."""
    asked = [list({patches[at]: at for at in columns}.values()) for columns in head.asked()]
    return [patches[column] for column in head.rearrange(head.root(), head.counts, asked)]
