"""Several trained heads as one. Their prototypes' columns lie side by side."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NoReturn

import torch
from torch import Tensor, nn

from protolens.schemas.reasoning import Decision
from protolens.training.models.head import Head, Matches


class Ensemble(Head):
    def __init__(self, heads: Sequence[Head], channels: Sequence[slice] | None = None) -> None:
        nn.Module.__init__(self)
        self.members, self.heads = nn.ModuleList(heads), list(heads)
        self.similarity, self.normal = heads[0].similarity, heads[0].normal
        self._channels = channels or [slice(None)] * len(heads)
        ends = list(accumulate(len(head) for head in heads))
        self._columns = [slice(end - len(head), end) for head, end in zip(heads, ends, strict=True)]

    def __len__(self) -> int:
        return self._columns[-1].stop

    def match(self, cells: Tensor) -> Matches:
        own = zip(self.heads, self._channels, strict=True)
        parts = zip(*(head.match(cells[..., channels]) for head, channels in own), strict=True)
        return Matches(*(torch.cat(each, -1) for each in parts))

    def each_member(self, similarities: Tensor) -> list[tuple[Head, Tensor]]:
        return list(zip(self.heads, (similarities[:, at] for at in self._columns), strict=True))

    def member_records(self, labels: Sequence[str], ids: Sequence[int]) -> list[Decision]:
        own = zip(self.heads, self._columns, strict=True)
        return [head.decision_record(labels, ids[columns]) for head, columns in own]

    def cosine_to(self, column: int, feature: Tensor) -> float:
        member = next(at for at, columns in enumerate(self._columns) if column < columns.stop)
        own = column - self._columns[member].start
        return self.heads[member].cosine_to(own, feature[self._channels[member]])

    def source_classes(self) -> Tensor:
        return torch.cat([head.source_classes() for head in self.heads], 1)

    def decision_parameters(self) -> list[nn.Parameter]:
        return []

    def losses(self, cells: Tensor, targets: Tensor, done: float) -> NoReturn:
        raise TypeError("Members are trained one by one.")
