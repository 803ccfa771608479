from types import SimpleNamespace

import torch

from protolens.audit.report.mislabelled import likely_mislabelled
from protolens.schemas.run import Entry


class Summaries:
    """A store of features that are given."""

    def __init__(self, values):
        self._values = values

    def stream(self, entries):
        yield self._values

    def digest(self, features):
        return SimpleNamespace(summary=features)


def test_wrong_labels_come_first_even_where_related_photos_share_one():
    truth = torch.arange(120) % 3
    values = torch.randn(120, 24, generator=torch.Generator().manual_seed(0))
    values[:, :3] += 6 * torch.eye(3)[truth]
    # Ten frames of one thing of class 0, with a look of their own, and a class of one photo.
    group = range(0, 30, 3)
    values[group, 3] += 20
    values[119, 4] += 20
    wrong = dict.fromkeys(group, "1") | {40: "2", 41: "0"}
    entries = [
        Entry(
            path=str(at),
            hash=f"{at:03}",
            label="lone" if at == 119 else wrong.get(at, str(int(truth[at]))),
            split="train",
            group=1 if at in group else None,
        )
        for at in range(120)
    ]
    suspects = likely_mislabelled(entries, Summaries(values))
    found = {int(each.entry.path): each.likelier for each in suspects[: len(wrong)]}
    assert found == {at: str(int(truth[at])) for at in wrong}
    assert "lone" not in {each.entry.label for each in suspects}
