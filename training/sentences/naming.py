"""A suggested name for each unnamed prototype: the most telling phrase that its patch supports."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from protolens.data.photos import Photos
from protolens.schemas.narrator import ANY, WHOLE_THING
from protolens.training.runs import Run
from protolens.training.sentences.support import Support

# "Red crown" says more of a patch than "red bird" does.
_WITHOUT_A_PART = 0.01
# What is said of this share of all photos does not tell one patch from another.
_COMMONPLACE = 0.9


@torch.no_grad()
def suggest_names(run: Run, photos: Photos, said: Mapping[str, Tensor] | None = None) -> Run:
    """`said` has, by a photo's hash, how many of its captions make each claim [K].

    Without it, the names that were suggested before stay, and only the patch speaks for the rest.
    """
    record, support = run.record, run.narrator and run.narrator.detectors
    if not (isinstance(support, Support) and record.narrator and record.narrator.lexicon):
        return run
    lexicon, entries = record.narrator.lexicon, {e.hash: e for e in record.photos("train")}
    claims, thing = lexicon.claims, next(iter(lexicon.wholes), "")
    kinds = [
        0 if trait == ANY else _WITHOUT_A_PART if part == WHOLE_THING else 1
        for trait, part in claims
    ]
    worth = torch.tensor(kinds) * (_COMMONPLACE / support.usual()).log().relu()
    wanted = [p for p in record.prototypes if not (p.name or (said is None and p.suggested_name))]
    store, names = run.store(photos), {}
    store.fill(list({entries[each.source]: None for each in wanted}))
    for each in wanted:
        regions = store.load([entries[each.source]]).cells.cpu()
        holds, fits = (logits[0, each.cell] for logits in support.judge(regions))
        counts = (said or {}).get(each.source)
        agreed = (fits > 0) * 1.0 if counts is None else counts
        scores = worth * (holds > 0) * holds.sigmoid() * fits.sigmoid() * agreed
        trait, part = claims[int(scores.argmax())]
        names[each.id] = f"{trait} {part or thing}".strip() if scores.any() else None
    prototypes = [
        each.model_copy(update={"suggested_name": names.get(each.id, each.suggested_name)})
        for each in record.prototypes
    ]
    return replace(run, record=record.model_copy(update={"prototypes": prototypes}))
