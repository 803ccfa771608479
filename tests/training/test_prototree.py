import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from protolens.schemas.errors import UserError
from protolens.training.models.prototree import shape
from protolens.training.models.prototree.head import TreeHead
from protolens.training.models.prototree.pruning import drop_foregone_questions, prune
from protolens.training.runs import Run
from tests.support import tiny_recipe


def full_tree(height, classes=3):
    torch.manual_seed(0)
    children = shape.to_children(shape.full_tree(height))
    return TreeHead(tiny_recipe("prototree", "paper"), 8, classes, children)


def with_leaves(*counts):
    head = full_tree(2)
    head.counts.copy_(torch.tensor(counts))
    return head


def test_a_leaf_is_reached_with_the_product_of_its_edges():
    reach = full_tree(2).log_reach(torch.tensor([[0.9, 0.2, 0.6]])).exp()
    assert reach[0].tolist() == pytest.approx([0.9 * 0.2, 0.9 * 0.8, 0.1 * 0.6, 0.1 * 0.4])


def test_with_cosines_an_edge_is_a_sigmoid_of_the_margin():
    head = TreeHead(tiny_recipe("prototree"), 8, 2, shape.to_children(shape.full_tree(1)))
    present = torch.sigmoid(head.steepness * (0.6 - head.thresholds)).item()
    reach = head.log_reach(torch.tensor([[0.6]])).exp()
    assert reach[0].tolist() == pytest.approx([present, 1 - present])


@given(st.lists(st.sampled_from([0.0, 0.3, 0.5, 0.51, 1.0]), min_size=7, max_size=7))
def test_the_hard_tree_walks_greedily_and_a_tie_is_absent(similarities):
    head, place = full_tree(3), 0
    while place < 7:
        place = int(head.child_ids[place, 0 if similarities[place] > 0.5 else 1])
    decision = head.decide(torch.tensor([similarities]))
    assert (decision["leaf"].item(), decision["path"].abs().sum().item()) == (place, 3)


def test_each_image_adds_one_count_to_the_leaves_of_its_class():
    head, classes = full_tree(3), torch.tensor([0, 0, 2, 2, 2])
    head.start_epoch(steps=1)
    head.losses(torch.randn(5, 4, 8), torch.eye(3)[classes], done=0)
    with torch.no_grad():
        head.after_step()
    assert head.counts.sum(0).tolist() == pytest.approx([2, 0, 3], abs=1e-4)


def test_pruning_drops_undecided_leaves_and_lifts_their_siblings():
    head = with_leaves([0.0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9])
    kept = head.vectors[[0, 2]]
    assert prune(head) == [1, 2, 3]
    assert head.child_ids.tolist() == [[2, 1], [3, 4]]
    assert torch.equal(head.vectors, kept)


@pytest.mark.parametrize(("recipe", "classes"), [("fast", [0, 1, 2]), ("paper", [0, 0, 1, 2])])
def test_only_the_default_recipe_merges_siblings_of_one_class(recipe, classes):
    head = with_leaves([9.0, 0, 0], [5, 0, 0], [0, 9, 0], [0, 0, 9])
    head.settings = tiny_recipe("prototree", recipe).tree
    prune(head)
    assert head.leaf_classes().tolist() == classes


@pytest.mark.parametrize(
    ("thresholds", "classes"),
    [([0.5, 0.7, 0.3], [0, 1, 2, 3]), ([0.5, 0.4, 0.3], [0, 2, 3]), ([0.5, 0.7, 0.6], [0, 1, 3])],
)
def test_a_question_that_earlier_answers_settle_is_dropped(thresholds, classes):
    children = shape.to_children(shape.full_tree(2))
    head = TreeHead(tiny_recipe("prototree"), 8, 4, children, [[0, 1]] * 3).requires_grad_(False)
    head.counts.copy_(torch.eye(4))
    head.thresholds.copy_(torch.tensor(thresholds))
    drop_foregone_questions(head)
    assert (head.leaf_classes().tolist(), len(head)) == (classes, 2)


def test_two_thresholds_in_a_row_that_lead_to_one_class_become_one():
    children = shape.to_children(shape.Fork(0, 0, shape.Fork(1, 1, 2)))
    head = TreeHead(tiny_recipe("prototree"), 8, 2, children, [[0]] * 2).requires_grad_(False)
    head.counts.copy_(torch.eye(2)[[0, 0, 1]])
    head.thresholds.copy_(torch.tensor([0.5, 0.25]))
    drop_foregone_questions(head)
    assert (head.leaf_classes().tolist(), head.thresholds.tolist()) == ([0, 1], [0.25])


def test_a_question_compares_its_closest_patch():
    children, asked = shape.to_children(shape.full_tree(2)), [[0, 1, 2], [3], [4, 5]]
    head = TreeHead(tiny_recipe("prototree"), 8, 4, children, asked)
    similarities = torch.tensor([[0.1, 0.7, 0.2, 0.3, 0.9, 0.4]])
    for each in (similarities, similarities.clone().requires_grad_()):
        assert head.closest(each)[0].tolist() == pytest.approx([0.7, 0.3, 0.9])
    assert head.decide(similarities)["path"][0].tolist() == [1, -1, 0]


def test_every_class_has_a_path_with_a_yes_to_a_patch_of_its_own(run_of):
    record = Run.open(run_of("prototree")).record
    tree, owner = record.decision, {each.id: each.label for each in record.prototypes}
    affirmed = {0: set()}
    for node in tree.nodes:
        affirmed[node.absent] = affirmed[node.id]
        affirmed[node.present] = affirmed[node.id] | {owner[id_] for id_ in node.prototypes}
        assert len(node.prototypes) <= 8
        assert node.threshold < 0.99
    assert {leaf.label for leaf in tree.leaves if leaf.label in affirmed[leaf.id]} == {
        *record.labels
    }
    labels = {leaf.id: leaf.label for leaf in tree.leaves}
    assert not any(labels.get(n.present, "yes") == labels.get(n.absent, "no") for n in tree.nodes)


def test_pruning_refuses_to_leave_nothing():
    with pytest.raises(UserError, match="did not learn"):
        prune(full_tree(2))
