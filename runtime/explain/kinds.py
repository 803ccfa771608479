"""The reader of each kind of model."""

from protolens.runtime.explain.concepts import ConceptsReader
from protolens.runtime.explain.forest import ForestReader
from protolens.runtime.explain.path import PathReader
from protolens.runtime.explain.reader import Reader
from protolens.runtime.explain.wording import AS_GIVEN, Names
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import Reply
from protolens.schemas.wording import Wording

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
    return READERS[reply.explanation.kind].word(reply, names, most)
