"""Joining the results of many batches."""

from collections.abc import Iterable, Sequence

from torch import Tensor


def concatenate_columns(parts: Iterable[Sequence[Tensor]], total: int) -> list[Tensor]:
    """`torch.cat` of each column for `total` rows, which keeps no part alive.

    Small results that stay between a loop's large temporaries fragment the heap, by gigabytes.
    """
    wholes: list[Tensor] = []
    filled = 0
    for part in parts:
        wholes = wholes or [column.new_empty(total, *column.shape[1:]) for column in part]
        for whole, column in zip(wholes, part, strict=True):
            whole[filled : filled + len(column)] = column
        filled += len(part[0])
    return wholes


def concatenate(parts: Iterable[Tensor], total: int) -> Tensor:
    return concatenate_columns(([part] for part in parts), total)[0]
