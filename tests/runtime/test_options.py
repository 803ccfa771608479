import pytest

from protolens.runtime.explain import Explainer
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.errors import NotFoundError
from protolens.schemas.reasoning import Concepts, Term
from protolens.schemas.reply import Options


def test_alternatives_are_limited_and_ranked(model, photo):
    reply = model.predict(photo.read_bytes(), Options(alternatives=100))
    others = [each.probability for each in reply.alternatives]
    assert len({each.label for each in reply.alternatives}) == len(model.info.labels) - 1
    assert others == sorted(others, reverse=True)
    assert reply.probability + sum(others) <= 1 + 1e-9
    assert reply.label not in [each.label for each in reply.alternatives]
    assert (
        model.predict(photo.read_bytes(), Options(alternatives=1)).alternatives
        == reply.alternatives[:1]
    )


def test_a_tesnet_contrast_is_the_other_label_s_score(bundle_of, photo):
    model, data = Model(bundle_of("tesnet")), photo.read_bytes()
    scores = model.infer(decode(data, model.size))["scores"]
    for label, score in zip(model.info.labels, scores, strict=True):
        contrast = model.predict(data, Options(contrast=label)).contrast
        assert (contrast.score, contrast.margin) == pytest.approx(
            (score, scores.max() - score), abs=1e-4
        )
        assert {each.prototype.label for each in contrast.evidence} == {label}


def test_terms_beyond_the_ten_largest_are_the_rest(bundle_of, photo):
    """As after the papers' recipe, where a class has a weight for every prototype."""
    model = Model(bundle_of("tesnet"))
    sidecar, outputs = model.sidecar, model.infer(decode(photo.read_bytes(), model.size))
    terms = [Term(prototype=each.id, weight=-0.5) for each in sidecar.prototypes]
    dense = sidecar.model_copy(update={"decision": Concepts(terms=[terms] * len(sidecar.labels))})
    explainer = Explainer(
        dense, sidecar.calibration, model.predict(photo.read_bytes()).model, False
    )
    why = explainer.explain(outputs, 1, 1, Options()).explanation
    contributions = sorted(-0.5 * outputs["similarities"], reverse=True)
    assert [each.contribution for each in why.evidence] == pytest.approx(contributions[:10])
    assert why.rest == pytest.approx(sum(contributions[10:]), abs=1e-4)


def test_a_tree_contrast_is_where_the_paths_part(bundle_of, photo):
    model, data = Model(bundle_of("prototree")), photo.read_bytes()
    tree = model.sidecar.decision

    def labels_below(place):
        if place >= len(tree.nodes):
            return {tree.leaves[place - len(tree.nodes)].label}
        return labels_below(tree.nodes[place].present) | labels_below(tree.nodes[place].absent)

    for label in labels_below(0) - {model.predict(data).label}:
        reply = model.predict(data, Options(contrast=label))
        step = reply.contrast.step
        node = tree.nodes[step.node]
        assert step in reply.explanation.steps
        assert label in labels_below(node.absent if step.present else node.present)


def test_an_unknown_contrast_is_refused(model, photo):
    with pytest.raises(NotFoundError, match="Dodo"):
        model.predict(photo.read_bytes(), Options(contrast="Dodo"))
