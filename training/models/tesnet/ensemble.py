"""Several TesNets as one, whose terms are all of theirs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.schemas.reasoning import Concepts
from protolens.training.models.ensemble import Ensemble
from protolens.training.models.tesnet.head import ByScores


class SumHead(ByScores, Ensemble):
    def class_scores(self, similarities: Tensor) -> Tensor:
        scores = [head.class_scores(own) for head, own in self.each_member(similarities)]
        return torch.stack(scores).sum(0)

    def decision_record(self, labels: Sequence[str], ids: Sequence[int]) -> Concepts:
        members = [each for each in self.member_records(labels, ids) if isinstance(each, Concepts)]
        by_label = zip(*(member.terms for member in members), strict=True)
        return Concepts(terms=[[term for terms in each for term in terms] for each in by_label])
