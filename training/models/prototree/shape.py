"""The shape of a tree: nested pairs for editing it, and matrices for routing through it."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Fork(NamedTuple):
    node: int
    present: Fork | int
    absent: Fork | int


# A leaf is its index.
Branch = Fork | int


def full_tree(height: int, node: int = 0, first_leaf: int = 0) -> Branch:
    if height == 0:
        return first_leaf
    half = 2 ** (height - 1)
    return Fork(
        node,
        full_tree(height - 1, node + 1, first_leaf),
        full_tree(height - 1, node + half, first_leaf + half),
    )


def forks(branch: Branch) -> Iterator[Fork]:
    """Each before its children."""
    waiting = [branch]
    while waiting:
        if isinstance(top := waiting.pop(), Fork):
            yield top
            waiting += [top.absent, top.present]


def leaves(branch: Branch) -> list[int]:
    return [branch] if isinstance(branch, int) else leaves(branch.present) + leaves(branch.absent)


def keeping(branch: Branch, kept: Collection[int]) -> Branch | None:
    """Without the other leaves. Where a subtree goes, its sibling replaces the parent."""
    if isinstance(branch, int):
        return branch if branch in kept else None
    present, absent = keeping(branch.present, kept), keeping(branch.absent, kept)
    if present is None or absent is None:
        return absent if present is None else present
    return Fork(branch.node, present, absent)


def replacing(branch: Branch, leaf: int, subtree: Branch) -> Branch:
    if isinstance(branch, int):
        return subtree if branch == leaf else branch
    return Fork(branch.node, *(replacing(child, leaf, subtree) for child in branch[1:]))


def to_children(root: Branch) -> Tensor:
    """[nodes, 2] ids of the present and absent child. Ids count `forks`, and then `leaves`."""
    order = list(forks(root))
    node_ids = {fork.node: index for index, fork in enumerate(order)}
    leaf_ids = {leaf: index for index, leaf in enumerate(leaves(root), len(order))}
    return torch.tensor(
        [
            [
                leaf_ids[child] if isinstance(child, int) else node_ids[child.node]
                for child in fork[1:]
            ]
            for fork in order
        ]
    )


def from_children(children: Sequence[Sequence[int]], top: int = 0) -> Branch:
    if top >= len(children):
        return top - len(children)
    return Fork(top, *(from_children(children, child) for child in children[top]))


def turns(children: Tensor) -> Tensor:
    """[leaves, nodes]: +1 where a leaf's path answers present, -1 absent, 0 off the path."""
    count = len(children)
    paths = torch.zeros(2 * count + 1, count, device=children.device)
    for node, (present, absent) in enumerate(children.tolist()):
        paths[present] = paths[absent] = paths[node]
        paths[present, node], paths[absent, node] = 1, -1
    return paths[count:].clone()
