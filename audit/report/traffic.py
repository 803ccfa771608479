"""Where the run's own photos go in each tree: what passes a question, and what ends at a leaf."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import batched

import torch

from protolens.audit.report.nearest import Neighbour
from protolens.runtime.parallel import progress
from protolens.schemas.reasoning import Forest, Node, Reasoning, Tree
from protolens.schemas.run import Entry
from protolens.training.features.store import FeatureStore
from protolens.training.runs import Run

# The similarity of a photo's closest part, the photo, and the cell of that part.
Visit = tuple[float, Entry, int]


@dataclass
class Traffic:
    tree: Tree
    # By node, and then by the answer.
    visits: dict[tuple[int, bool], list[Visit]] = field(default_factory=lambda: defaultdict(list))
    arrivals: dict[int, list[Entry]] = field(default_factory=lambda: defaultdict(list))

    def examples(self, node: Node, sources: set[str], store: FeatureStore) -> dict[str, Neighbour]:
        """From pass to fail. A patch's own photo would only show that it is like itself."""
        yes, no = (
            sorted(
                (each for each in self.visits[node.id, answer] if each[1].hash not in sources),
                key=lambda each: abs(each[0] - node.threshold),
            )
            for answer in (True, False)
        )
        chosen = {
            "A typical yes": yes[len(yes) // 2 :] if yes[1:] else [],
            "The weakest yes": yes,
            "The nearest no": no,
            "A typical no": no[len(no) // 2 :] if no[1:] else [],
        }
        return {
            title: Neighbour(entry, cell, store.corners(entry, cell), similarity)
            for title, visits in chosen.items()
            for similarity, entry, cell in visits[:1]
        }


def trees_of(model: Reasoning) -> list[Tree]:
    if isinstance(model.decision, Forest):
        return model.decision.trees
    return [model.decision] if isinstance(model.decision, Tree) else []


@torch.no_grad()
def follow(run: Run, store: FeatureStore, entries: list[Entry]) -> list[Traffic]:
    """One for each tree, and none for TesNet."""
    traffics = [Traffic(tree) for tree in trees_of(run.record)]
    if not traffics:
        return []
    nodes = [(each, node) for each in traffics for node in each.tree.nodes]
    columns, width = run.record.columns(), max(len(node.prototypes) for _, node in nodes)
    asked = torch.tensor(
        [[columns[id_] for id_ in (n.prototypes * width)[:width]] for _, n in nodes]
    )
    batches = list(batched(entries, store.BATCH, strict=False))
    streamed = zip(batches, store.stream(entries), strict=True)
    for batch, features in progress(streamed, "Following photos", len(batches), "batch"):
        read = run.network.read(features.cells, features.pooled)
        path, similarities, cells = (read[name].cpu() for name in ("path", "similarities", "cells"))
        photos, visited = path.nonzero().T
        closest, slots = similarities[photos[:, None], asked[visited]].max(1)
        parts = (
            photos,
            visited,
            path[photos, visited],
            closest,
            cells[photos, asked[visited, slots]],
        )
        for photo, at, turn, similarity, cell in zip(*(e.tolist() for e in parts), strict=True):
            traffic, node = nodes[at]
            traffic.visits[node.id, turn > 0].append((similarity, batch[photo], cell))
        for entry, leaves in zip(batch, read["leaf"].view(len(batch), -1).tolist(), strict=True):
            for traffic, leaf in zip(traffics, leaves, strict=True):
                traffic.arrivals[leaf].append(entry)
    return traffics
