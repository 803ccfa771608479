"""What a model looks for and how it decides. A run and its bundle share these records."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from protolens.schemas.base import Record

Kind = Literal["tesnet", "prototree"]
Similarity = Literal["cosine", "projection", "distance"]
Box = tuple[int, int, int, int]


class Grid(Record):
    """The latent map: `side` x `side` cells, each averaged over `window` x `window` neighbours."""

    side: PositiveInt
    window: PositiveInt


class Prototype(Record):
    id: NonNegativeInt
    name: str | None = None
    label: str = Field(description="Class of the source photo.")
    source: str = Field(description="SHA-256 of the source photo's file.")
    cell: NonNegativeInt = Field(description="Row-major cell of the source photo.")
    box: Box = Field(description="The patch, in pixels of the upright source photo.")


class Term(Record):
    prototype: NonNegativeInt
    weight: float


class Concepts(Record):
    """TesNet: a class's score is the sum of weight x similarity over its terms."""

    kind: Literal["concepts"] = "concepts"
    terms: list[list[Term]] = Field(description="For each label, its non-zero weights.")


class Node(Record):
    id: NonNegativeInt
    prototype: NonNegativeInt
    threshold: float
    present: NonNegativeInt = Field(description="Next node or leaf if similarity > threshold.")
    absent: NonNegativeInt


class Leaf(Record):
    id: NonNegativeInt
    label: str


class Tree(Record):
    """ProtoTree. Ids count the nodes, each before its children, and then the leaves."""

    kind: Literal["tree"] = "tree"
    nodes: list[Node] = Field(min_length=1)
    leaves: list[Leaf]

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        ids = [node.id for node in self.nodes] + [leaf.id for leaf in self.leaves]
        children = sorted(child for node in self.nodes for child in (node.present, node.absent))
        descends = all(node.id < min(node.present, node.absent) for node in self.nodes)
        if ids != list(range(len(ids))) or children != ids[1:] or not descends:
            raise ValueError("the nodes and leaves do not form a tree")
        return self


class Reasoning(Record):
    kind: Kind
    labels: list[str] = Field(min_length=2, description="In the order of class indices.")
    similarity: Similarity
    grid: Grid
    prototypes: list[Prototype] = Field(description="In the order of the similarity columns.")
    decision: Annotated[Concepts | Tree, Field(discriminator="kind")]

    @model_validator(mode="after")
    def _refers_to_what_exists(self) -> Self:
        if isinstance(self.decision, Tree):
            used = {node.prototype for node in self.decision.nodes}
            labelled = {leaf.label for leaf in self.decision.leaves} <= set(self.labels)
        else:
            used = {term.prototype for terms in self.decision.terms for term in terms}
            labelled = len(self.decision.terms) == len(self.labels)
        if not labelled or not used <= {prototype.id for prototype in self.prototypes}:
            raise ValueError("the decision names a prototype or label that the model lacks")
        return self

    def reasoning_fields(self) -> dict[str, Any]:
        """These fields alone, to carry them from one record into another."""
        return {name: getattr(self, name) for name in Reasoning.model_fields}
