"""A last question for each leaf that a no leads to: does it look like this class?

A no leads to the class that is most often mistaken for it there, so the question really decides.
"""

import torch
from torch import Tensor
from torch.nn import functional

from protolens.training.loop.device import sum_over_ranks
from protolens.training.loop.lesson import Lesson
from protolens.training.models.initialisation import cluster_centres
from protolens.training.models.prototree import shape, thresholds
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.hierarchy import least_patches
from protolens.training.models.prototree.shape import Fork

# The count of the leaf that a no leads to, as a share of that of the leaf beside it.
_FALLBACK_COUNT = 0.4


@torch.no_grad()
def confirm_leaves(head: TreeHead, lesson: Lesson) -> None:
    """Afterwards each former leaf is reached by a yes, to a question about its class alone."""
    asked, statistics, classes = head.asked(), lesson.statistics, head.leaf_classes().tolist()
    by_elimination = (head.child_ids[:, 1] - len(asked)).tolist()
    rivals = _arrivals(head, lesson).scatter(1, head.leaf_classes()[:, None], -1).argmax(1)
    root, counts = head.root(), [*head.counts]
    vectors: list[Tensor] = []
    size = least_patches(head.settings, len(lesson.labels))
    for leaf in (each for each in by_elimination if each >= 0 and classes[each] != head.normal):
        root = shape.replacing(root, leaf, Fork(len(asked), leaf, len(counts)))
        first = len(head) + size * len(vectors)
        asked.append(list(range(first, first + size)))
        rival = functional.one_hot(rivals[leaf], len(lesson.labels))
        counts.append(rival * _FALLBACK_COUNT * counts[leaf].max())
        own = statistics.outlines[statistics.classes == classes[leaf]].to(head.turns.device)
        vectors.append(cluster_centres(head.addon(own.flatten(0, 1)), size))

    if vectors:
        before = len(head)
        head.add_columns(torch.cat(vectors))
        head.rearrange(root, torch.stack(counts), asked)
        thresholds.centre(head, statistics, only=head.questions[:, 0] >= before)


def _arrivals(head: TreeHead, lesson: Lesson) -> Tensor:
    """[leaves, K]: how much of each class the soft tree sends to each leaf in an epoch."""
    total = torch.zeros_like(head.counts)
    for indices in lesson.batches.epoch():
        cells, targets = (part.to(total.device) for part in lesson.batches.batch(indices))
        total += head.log_reach(head.match(cells).similarities).exp().T @ targets
    return sum_over_ranks(total)
