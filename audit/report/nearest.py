"""Each prototype's nearest patches in other training photos, from which its meaning is judged."""

from typing import NamedTuple

import torch

from protolens.runtime.parallel import progress
from protolens.schemas.reasoning import Box
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.runs import Run

NEIGHBOURS = 4


class Neighbour(NamedTuple):
    entry: Entry
    cell: int
    corners: Box | None  # of its region, if the model has any
    similarity: float


@torch.no_grad()
def nearest_patches(run: Run, store: FeatureStore) -> dict[int, list[Neighbour]]:
    """By prototype id, the closest first: one to a photo, of any class, and not of its source."""
    entries, prototypes = run.record.photos("train"), run.record.prototypes
    # The wide look is no patch, so it is left out.
    parts = run.record.regions.count if run.record.regions else None
    numbers = {entry.hash: number for number, entry in enumerate(entries)}
    sources = torch.tensor([numbers[each.source] for each in prototypes])
    # [3, kept, P]: similarity, photo and cell. Only the best so far are held.
    best, count = torch.empty(3, 0, len(prototypes), dtype=torch.float64), len(entries)
    batches = torch.arange(count).split(store.BATCH)
    streamed = zip(batches, store.stream(entries), strict=True)
    for batch, features in progress(streamed, "Finding neighbours", len(batches), "batch"):
        matches = run.network.head.match(features.cells[:, :parts])
        photos = batch[:, None].expand(-1, len(prototypes))
        similarities = matches.similarities.cpu().masked_fill(photos == sources, -torch.inf)
        found = torch.stack([each.double() for each in (similarities, photos, matches.cells.cpu())])
        best = torch.cat([best, found], 1)
        order = best[0].topk(min(NEIGHBOURS, best.shape[1]), dim=0).indices
        best = best.gather(1, order.expand(3, -1, -1))

    def neighbour(entry: Entry, cell: int, similarity: float) -> Neighbour:
        return Neighbour(entry, cell, store.corners(entry, cell), similarity)

    return {
        prototype.id: [
            neighbour(entries[int(photo)], int(cell), similarity)
            for similarity, photo, cell in rows
            if similarity > -torch.inf
        ]
        for prototype, rows in zip(prototypes, best.permute(2, 1, 0).tolist(), strict=True)
    }
