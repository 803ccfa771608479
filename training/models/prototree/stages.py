"""ProtoTree's stages: learn a soft tree, prune it, project it, anchor it, and harden it."""

import math

import torch
from torch import Tensor

from protolens.schemas.errors import UserError
from protolens.schemas.recipe import Recipe
from protolens.training.loop.batches import epoch_size
from protolens.training.loop.lesson import Lesson
from protolens.training.loop.validation import held_out_similarities, measure, note_stage
from protolens.training.models.network import Network
from protolens.training.models.projection import Patch, project
from protolens.training.models.prototree import recipes, shape, thresholds
from protolens.training.models.prototree.confirmation import confirm_leaves
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.hierarchy import grown_tree
from protolens.training.models.prototree.pruning import prune, without_repeats
from protolens.training.models.stages import Stages

_AMPLE_PHOTOS = 4000


class TreeStages(Stages):
    RECIPES = recipes.RECIPES

    def __init__(self, lesson: Lesson) -> None:
        """On few photos a grown tree's add-on learns more slowly, or it would magnify noise."""
        super().__init__(lesson)
        if self.recipe.regions:
            pace = min(len(lesson.training) / _AMPLE_PHOTOS, 1) ** 0.7
            *stages, anchoring = (
                stage.model_copy(update={"addon_rate": pace * stage.addon_rate})
                for stage in (*self.recipe.stages, self.recipe.anchoring)
            )
            self.recipe = self.recipe.model_copy(update={"stages": stages, "anchoring": anchoring})

    @staticmethod
    def check(recipe: Recipe, classes: int) -> None:
        if recipe.tree and recipe.tree.height and 2**recipe.tree.height < classes:
            raise UserError(
                f"A tree of height {recipe.tree.height} has too few leaves for {classes} classes. "
                f"Use --height {math.ceil(math.log2(classes)) + 1}."
            )

    @staticmethod
    def blank_head(
        recipe: Recipe, channels: int, classes: int, weights: dict[str, Tensor]
    ) -> TreeHead:
        children, words = weights["head.child_ids"], weights.get("head.addon.word_classes", ())
        # In format 1 each question has one patch.
        sizes = weights.setdefault("head.question_sizes", torch.ones(len(children)).long())
        return TreeHead(recipe, channels, classes, children, sizes, len(words))

    def train(self) -> tuple[Network, list[Patch]]:
        lesson, head = self.lesson, self._new_head()
        network = self.learn(head)
        measure(lesson, "soft", network)
        prune(head)
        measure(lesson, "pruned", network)
        patches = list(project(head, lesson).values())
        if head.settings.height is None:
            patches = confirm_leaves(head, without_repeats(head, patches), lesson)
        self.refit(network)
        return network, patches

    def refit(self, network: Network) -> None:
        head = network.head
        assert isinstance(head, TreeHead)
        self.anchor(network)
        if head.settings.height is None:
            thresholds.keep_within_reach(head, self.lesson.statistics)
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
            epoch = epoch_size(recipe, lesson.classes_of(lesson.training))
            return grown_tree(recipe, lesson.statistics, epoch)
        children = shape.to_children(shape.full_tree(recipe.tree.height))
        return TreeHead(recipe, lesson.sight.channels, len(lesson.labels), children)
