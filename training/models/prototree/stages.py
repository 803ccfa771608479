"""ProtoTree's stages: learn a soft tree, prune, grow, project, anchor and harden it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from protolens.schemas.errors import UserError
from protolens.schemas.recipe import Recipe, Stage
from protolens.training.loop.validation import held_out_similarities, measure, note_stage
from protolens.training.models.head import Head
from protolens.training.models.network import Network
from protolens.training.models.projection import Patch, keep_earlier_patches, project
from protolens.training.models.prototree import recipes, shape, thresholds
from protolens.training.models.prototree.confirmation import confirm_leaves
from protolens.training.models.prototree.forest import ForestHead
from protolens.training.models.prototree.growth import class_questions, grow_leaves
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.hierarchy import hierarchy_head
from protolens.training.models.prototree.pruning import (
    drop_foregone_questions,
    prune,
    without_repeats,
)
from protolens.training.models.stages import Stages

_AMPLE_PHOTOS = 4000


class TreeStages(Stages):
    RECIPES = recipes.RECIPES

    def fit(self, title: str, stage: Stage, network: Network) -> None:
        """On few photos the linear add-on learns more slowly, or it would magnify noise."""
        if self.recipe.regions:
            pace = min(len(self.lesson.training) / _AMPLE_PHOTOS, 1) ** 0.7
            stage = stage.model_copy(update={"addon_rate": pace * stage.addon_rate})
        super().fit(title, stage, network)

    @staticmethod
    def check(recipe: Recipe, classes: int) -> None:
        if recipe.tree and recipe.tree.height and 2**recipe.tree.height < classes:
            raise UserError(
                f"A tree of height {recipe.tree.height} has too few leaves for {classes} classes. "
                f"Use --height {math.ceil(math.log2(classes)) + 1}."
            )

    @staticmethod
    def blank_head(
        recipe: Recipe, channels: int, classes: int, normal: int | None, weights: dict[str, Tensor]
    ) -> TreeHead:
        children, words = weights["child_ids"], weights.get("addon.word_classes", ())
        # In format 1 each question has one patch.
        asked = weights.setdefault("questions", torch.arange(len(children))[:, None])
        head = TreeHead(recipe, channels, classes, children, asked.tolist(), len(words))
        head.normal = normal
        return head

    @staticmethod
    def joined(heads: Sequence[Head], channels: Sequence[slice] | None = None) -> ForestHead:
        return ForestHead(heads, channels)

    def train(self) -> tuple[Network, list[Patch]]:
        lesson, head = self.lesson, self._new_head()
        network = self.learn(head)
        measure(lesson, "soft", network)
        prune(head)
        measure(lesson, "pruned", network)
        if head.settings.height is None:
            confirm_leaves(head, lesson)
        # Growth puts other classes below a question, and its patches must not be of those.
        sources, about = head.source_classes(), class_questions(head)
        if growth := head.settings.growth:
            grow_leaves(head, lesson, growth, about, growth.levels[0])
            self.fit("grown", growth.training, network)
            measure(lesson, "grown", network)
        patches = list(project(head, lesson, sources).values())
        patches = keep_earlier_patches(head, without_repeats(head, patches), lesson)
        self.anchor(network)
        if growth:
            grow_leaves(head, lesson, growth, about, growth.levels[1])
            self.anchor(network, "tuning", growth.tuning)
        self._harden(network, head)
        return network, patches

    def refit(self, network: Network) -> None:
        assert isinstance(network.head, TreeHead)
        self.anchor(network)
        self._harden(network, network.head)

    def _harden(self, network: Network, head: TreeHead) -> None:
        if head.settings.height is None:
            thresholds.keep_within_reach(head, self.lesson.statistics)
            drop_foregone_questions(head)
        similarities = held_out_similarities(network, self.lesson)
        soft, greedy = head.class_scores(similarities).argmax(1), head.decide(similarities)
        note_stage(self.lesson, "projected", network, soft)
        labels = head.max_path_labels(similarities)
        note_stage(self.lesson, "max-path", network, labels, fidelity=labels == soft)
        labels, steps = greedy["label"], greedy["path"].abs().sum(1)
        note_stage(
            self.lesson, "greedy", network, labels, fidelity=labels == soft, path_length=steps
        )

    def _new_head(self) -> TreeHead:
        """Random and full as in the paper, or else a hierarchy of the classes."""
        recipe, lesson = self.recipe, self.lesson
        assert recipe.tree is not None
        if recipe.tree.height is None:
            return hierarchy_head(lesson)
        children = shape.to_children(shape.full_tree(recipe.tree.height))
        return TreeHead(recipe, lesson.sight.channels, len(lesson.labels), children)
