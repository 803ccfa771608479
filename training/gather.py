"""Joining the results of many batches."""

from collections.abc import Iterable

import torch
from torch import Tensor


def gathered(parts: Iterable[Tensor], total: int) -> Tensor:
    """`torch.cat` for `total` rows, which keeps no part alive.

    Small results that stay between a loop's large temporaries fragment the heap, by gigabytes.
    """
    whole, filled = torch.empty(0), 0
    for part in parts:
        if not filled:
            whole = part.new_empty(total, *part.shape[1:])
        whole[filled : filled + len(part)] = part
        filled += len(part)
    return whole
