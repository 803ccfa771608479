"""What a model looks for and how it decides. A run and its bundle share these records."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from protolens.schemas.base import Record

Kind = Literal["tesnet", "prototree"]
Similarity = Literal["cosine", "projection", "distance"]
GlanceName = Literal["quickest", "quick", "close"]
Box = tuple[int, int, int, int]


class Grid(Record):
    """The cells of one region: `side` x `side`, each averaged over `window` x `window`."""

    side: PositiveInt
    window: PositiveInt
    percentile_boxes: bool = Field(
        default=False,
        description="Whether a box holds a map's top 5%, as in TesNet's paper, or its best cell.",
    )


class Regions(Record):
    """While in doubt, the backbone sees up to `count` regions, each alone, and then the photo."""

    count: PositiveInt
    side: float = Field(gt=0, le=1, description="Of a chosen region, as a share of the photo's.")
    canvas: PositiveInt = Field(description="Side of the copy of the photo that they are cut from.")
    size: PositiveInt = Field(description="Side of a region as the backbone sees it, in pixels.")
    depth: PositiveInt | None = Field(description="A transformer's blocks that are run, or null.")
    glance: GlanceName = Field(description="Which first glance chooses them.")


class Prototype(Record):
    id: NonNegativeInt
    name: str | None = None
    suggested_name: str | None = Field(
        default=None, description="Written by the sentence generator, so it can be wrong."
    )
    label: str = Field(description="Class of the source photo.")
    source: str = Field(description="SHA-256 of the source photo's file.")
    cell: NonNegativeInt = Field(description="Of the source photo: by region, and then row by row.")
    box: Box = Field(description="The patch, in pixels of the upright source photo.")
    seen: Box | None = Field(
        default=None, description="All that the backbone saw with the patch; null if the photo."
    )
    corners: Box | None = Field(default=None, description="Its region, in pixels of the canvas.")


class Term(Record):
    prototype: NonNegativeInt
    weight: float


class Concepts(Record):
    """TesNet: a class's score is the sum of weight x similarity over its terms."""

    belongs_to: ClassVar[Kind] = "tesnet"
    kind: Literal["concepts"] = "concepts"
    terms: list[list[Term]] = Field(description="For each label, its non-zero weights.")

    def refers_only_to(self, labels: list[str], prototypes: set[int]) -> bool:
        used = {term.prototype for terms in self.terms for term in terms}
        return used <= prototypes and len(self.terms) == len(labels)


class Node(Record):
    id: NonNegativeInt
    prototype: NonNegativeInt
    also: list[NonNegativeInt] = Field(
        default=[], description="The question's other prototypes. The closest of all is compared."
    )
    threshold: float
    present: NonNegativeInt = Field(description="Next node or leaf if similarity > threshold.")
    absent: NonNegativeInt

    @property
    def prototypes(self) -> list[int]:
        return [self.prototype, *self.also]


class Leaf(Record):
    id: NonNegativeInt
    label: str


class Tree(Record):
    """ProtoTree. Ids count the nodes, each before its children, and then the leaves."""

    belongs_to: ClassVar[Kind] = "prototree"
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

    def refers_only_to(self, labels: list[str], prototypes: set[int]) -> bool:
        used = {each for node in self.nodes for each in node.prototypes}
        return used <= prototypes and {leaf.label for leaf in self.leaves} <= set(labels)

    def labels_below(self) -> dict[int, list[str]]:
        """For each node and leaf, the labels that it can lead to."""
        below = {leaf.id: [leaf.label] for leaf in self.leaves}
        for node in reversed(self.nodes):
            below[node.id] = list(dict.fromkeys(below[node.present] + below[node.absent]))
        return below


class Forest(Record):
    """Several trees. Each votes for its leaf's label, the more the clearer its answers were."""

    belongs_to: ClassVar[Kind] = "prototree"
    kind: Literal["forest"] = "forest"
    trees: list[Tree] = Field(min_length=2)

    def refers_only_to(self, labels: list[str], prototypes: set[int]) -> bool:
        return all(tree.refers_only_to(labels, prototypes) for tree in self.trees)


Decision = Annotated[Concepts | Tree | Forest, Field(discriminator="kind")]


class Reasoning(Record):
    kind: Kind
    labels: list[str] = Field(min_length=2, description="In the order of class indices.")
    similarity: Similarity
    regions: Regions | None = Field(default=None, description="Null if it sees photos whole.")
    grid: Grid
    prototypes: list[Prototype] = Field(description="In the order of the similarity columns.")
    decision: Decision
    normal: str | None = Field(
        default=None, description='The label that means "nothing found". It has no prototypes.'
    )

    @model_validator(mode="after")
    def _refers_to_what_exists(self) -> Self:
        if self.decision.belongs_to != self.kind:
            raise ValueError(f"the decision is not that of a {self.kind}")
        if not self.decision.refers_only_to(self.labels, set(self.columns())):
            raise ValueError("the decision names a prototype or label that the model lacks")
        return self

    @property
    def cell_count(self) -> int:
        return self.grid.side**2 * (self.regions.count + 1 if self.regions else 1)

    def columns(self) -> dict[int, int]:
        """For each prototype's id, its column in the similarities."""
        # Not cached, since `model_copy` would carry a cache over to other prototypes.
        return {prototype.id: column for column, prototype in enumerate(self.prototypes)}

    def reasoning_fields(self) -> dict[str, Any]:
        """These fields alone, to carry them from one record into another."""
        return {name: getattr(self, name) for name in Reasoning.model_fields}
