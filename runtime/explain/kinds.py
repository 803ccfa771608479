"""The reader of each kind of model."""

from collections.abc import Sequence

from protolens.runtime.explain.concepts import ConceptsReader
from protolens.runtime.explain.forest import ForestReader
from protolens.runtime.explain.path import PathReader
from protolens.runtime.explain.reader import Reader
from protolens.runtime.explain.wording import AS_GIVEN, Names
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import ConceptsContrast, Match, Reply
from protolens.schemas.wording import Table, Wording

_UNFAMILIAR = (
    "This answer needs review. The image is unlike the training photos, so do not rely on it."
)
_UNSURE = "This answer needs review. The model is not sure enough, so a person should look."

# By the kind of a model's decision, and of a reply's explanation.
READERS: dict[str, type[Reader]] = {
    "concepts": ConceptsReader,
    "tree": PathReader,
    "path": PathReader,
    "forest": ForestReader,
}


def reader_for(model: Reasoning) -> Reader:
    return READERS[model.decision.kind](model)


def word(reply: Reply, names: Names = AS_GIVEN, most: int | None = None) -> Wording:
    """The one wording of a reply, which the page, the PNG, the report and the terminal show."""
    wording = READERS[reply.explanation.kind].word(reply, names, most)
    wording.caution = _UNFAMILIAR if not reply.familiar else _UNSURE if reply.review else None
    return wording


def on_show(reply: Reply, wording: Wording) -> tuple[Table, Sequence[Match]]:
    """Where there is room for one table: the other label's if it has one, and else the label's."""
    if wording.contrast and isinstance(reply.contrast, ConceptsContrast):
        return wording.contrast, reply.contrast.matches
    return wording.explanation, reply.explanation.matches
