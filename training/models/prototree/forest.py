"""Several hard trees as one. Each votes with the soft tree's chance of the path that it took."""

from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.schemas.reasoning import Forest, Tree
from protolens.training.models.ensemble import Ensemble


class ForestHead(Ensemble):
    def decide(self, similarities: Tensor) -> dict[str, Tensor]:
        members = self.each_member(similarities)
        walks = [head.decide(own) for head, own in members]
        votes = torch.stack([head.sureness(own) for head, own in members], 1).exp()
        labels = torch.stack([walk["label"] for walk in walks], 1)
        classes = torch.arange(self.heads[0].get_buffer("counts").shape[1], device=labels.device)
        scores = ((labels[..., None] == classes) * votes[..., None]).sum(1)
        return {
            "label": scores.argmax(1),
            "scores": scores,
            "votes": votes,
            "leaf": torch.stack([walk["leaf"] for walk in walks], 1),
            "path": torch.cat([walk["path"] for walk in walks], 1),
        }

    def sureness(self, similarities: Tensor) -> Tensor:
        best = self.decide(similarities)["scores"].topk(2).values
        return best[:, 0] - best[:, 1]

    def class_scores(self, similarities: Tensor) -> Tensor:
        """The log of the soft trees' mean prediction."""
        scores = [head.class_scores(own) for head, own in self.each_member(similarities)]
        return torch.stack(scores).logsumexp(0).log_softmax(1)

    def decision_record(self, labels: Sequence[str], ids: Sequence[int]) -> Forest:
        return Forest(trees=[e for e in self.member_records(labels, ids) if isinstance(e, Tree)])
