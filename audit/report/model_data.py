"""The model as the report's script reads it. Thousands of cards would be too much as markup."""

from typing import Any

from protolens.audit.report.gallery import Album
from protolens.audit.report.nearest import Neighbour
from protolens.audit.report.traffic import Traffic
from protolens.audit.report.views import Card, cut_of
from protolens.runtime.explain.forest import tree_letter
from protolens.schemas.evaluation import Figures
from protolens.schemas.reasoning import Concepts, Leaf, Node
from protolens.schemas.run import RunRecord
from protolens.training.features.store import FeatureStore

Json = dict[str, Any]
_DECIMALS = 5


class ModelData:
    """Labels are given by their index, and pictures by their number in `album`."""

    def __init__(self, record: RunRecord, album: Album, store: FeatureStore) -> None:
        self._record, self._album, self._store = record, album, store
        self._labels = {label: index for index, label in enumerate(record.labels)}
        self._sources = {each.id: each.source for each in record.prototypes}

    def describe(self, cards: dict[int, Card], traffics: list[Traffic], figures: Figures) -> Json:
        return {
            "classes": self._classes(figures),
            "cards": {id_: self._card(card) for id_, card in cards.items()},
            "banned": [each.id for each in self._record.banned],
            "trees": [
                {
                    "letter": tree_letter(index) if traffics[1:] else "",
                    "places": [self._node(node, each) for node in each.tree.nodes]
                    + [self._leaf(leaf, each) for leaf in each.tree.leaves],
                }
                for index, each in enumerate(traffics)
            ],
        }

    def _classes(self, figures: Figures) -> list[Json]:
        record, measured = self._record, {each.label: each for each in figures.classes}
        terms = record.decision.terms if isinstance(record.decision, Concepts) else None
        return [
            {
                "name": label,
                "photos": own.count if own else 0,
                "right": round(own.recall * own.count) if own else 0,
                "never": label in record.never_predicted,
                "normal": label == record.normal,
                "terms": [(e.prototype, round(e.weight, 2)) for e in terms[index]] if terms else [],
            }
            for label, index in self._labels.items()
            for own in [measured.get(label)]
        ]

    def _card(self, card: Card) -> Json:
        return {
            "name": card.prototype.name,
            "suggested": card.prototype.suggested_name,
            "label": self._labels[card.prototype.label],
            "photo": self._album.add(card.photo),
            "region": [round(share, 3) for share in card.region],
            "patch": self._album.add(card.patch),
            "near": [self._part(each) for each in card.neighbours],
        }

    def _part(self, part: Neighbour) -> tuple[int, float, int]:
        picture = self._album.add(cut_of(part, self._record))
        return picture, round(part.similarity, _DECIMALS), self._labels[part.entry.label]

    def _node(self, node: Node, traffic: Traffic) -> Json:
        sources = {self._sources[each] for each in node.prototypes}
        examples = traffic.examples(node, sources, self._store)
        return {
            "patches": node.prototypes,
            "threshold": round(node.threshold, _DECIMALS),
            "yes": node.present,
            "no": node.absent,
            "answers": [len(traffic.visits[node.id, answer]) for answer in (True, False)],
            "examples": [(title, *self._part(each)) for title, each in examples.items()],
        }

    def _leaf(self, leaf: Leaf, traffic: Traffic) -> Json:
        arrived = traffic.arrivals[leaf.id]
        held_out = [each.label == leaf.label for each in arrived if each.split == "val"]
        return {
            "label": self._labels[leaf.label],
            "trained": len(arrived) - len(held_out),
            "photos": len(held_out),
            "right": sum(held_out),
        }
