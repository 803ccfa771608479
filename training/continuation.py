"""What a run takes over from the one that it continues: ids, names and bans."""

import itertools
from dataclasses import replace

from protolens.schemas.run import RunRecord
from protolens.training.revision.banning import ban
from protolens.training.runs import Run


def carried_over(run: Run, earlier: RunRecord) -> Run:
    """A patch that is still a prototype keeps its id, and no other patch ever gets that id."""
    record, known = run.record, (*earlier.prototypes, *earlier.banned)
    unused = itertools.count(max(earlier.unused_id, 1 + max(each.id for each in known)))
    # The named come last, so that of two prototypes with one patch it is they who stay.
    ordered = sorted(earlier.prototypes, key=lambda each: each.name is not None)
    waiting: dict[tuple[str, int], list[dict[str, object]]] = {}
    for each in ordered:
        waiting.setdefault((each.source, each.cell), []).append({"id": each.id, "name": each.name})
    prototypes = [
        each.model_copy(update=same.pop() if same else {"id": next(unused)})
        for each in record.prototypes
        for same in [waiting.get((each.source, each.cell))]
    ]
    present = {entry.hash for entry in record.photos("train")}
    changes = {
        "prototypes": prototypes,
        "decision": run.network.head.decision_record(record.labels, [e.id for e in prototypes]),
        "banned": [each for each in earlier.banned if each.source in present],
        "unused_id": next(unused),
    }
    run = replace(run, record=record.model_copy(update=changes))
    return ban(run, run.photos(), set()).run if run.record.banned else run
