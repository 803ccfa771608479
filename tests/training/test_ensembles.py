import functools

import numpy as np
import pytest
import torch

import protolens
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.errors import UserError
from protolens.schemas.reply import Options
from protolens.training.joining import joined
from protolens.training.runs import Run
from tests.support import tiny_recipe, train_tiny


@pytest.fixture(scope="module")
def second(drawn, tmp_path_factory):
    @functools.cache
    def make(kind):
        out = tmp_path_factory.mktemp("second") / kind
        return train_tiny(drawn / "images", out, tiny_recipe(kind, members=2)), out

    return make


def test_members_differ_and_a_stored_ensemble_opens_whole(second, kind, photo):
    trained, folder = second(kind)
    run = Run.open(folder)
    first = len(run.network.head.heads[0])
    patches = [(each.source, each.cell) for each in run.record.prototypes]
    assert set(patches[:first]) != set(patches[first:])
    image = torch.tensor(decode(photo.read_bytes(), run.network.sight.size).pixels[None])
    found, expected = run.network(image), trained.network(image)
    assert all(torch.equal(found[name], expected[name]) for name in expected)


def test_runs_export_as_one_model_whose_reasons_add_up(second, run_of, kind, drawn, tmp_path):
    members = [second(kind)[1], run_of(kind)]
    # The first member of the one is the other, which is as good as a third for the arithmetic.
    bundle = protolens.export(members, out=tmp_path / "both", no_int8=True)
    model, runs = Model(bundle.folder), list(map(Run.open, members))
    assert len(bundle.sidecar.prototypes) == sum(len(run.record.prototypes) for run in runs)
    assert bundle.sidecar.regions == runs[0].record.regions
    for file in sorted(drawn.glob("images/test/*/*.jpg")):
        photo = decode(file.read_bytes(), model.size)
        outputs = model.infer(photo)
        reply = model.explain(outputs, photo, Options(wording=True, contrast="Bosk"))
        why, similarity = reply.explanation, outputs["similarities"][:]
        assert len(reply.wording.explanation.rows) == len(why.matches)
        assert len({reply.label, *(each.label for each in reply.alternatives)}) == 4
        assert why.score == pytest.approx(outputs["scores"].max(), abs=1e-4)
        columns = bundle.sidecar.columns()
        assert all(m.similarity == similarity[columns[m.prototype.id]] for m in why.matches)
        if kind == "tesnet":
            assert why.score == pytest.approx(sum(e.contribution for e in why.evidence) + why.rest)
            continue
        for vote, tree in zip(why.trees, bundle.sidecar.decision.trees, strict=True):
            place = 0
            for step in vote.steps:
                assert (step.node, step.present) == (place, step.similarity > step.threshold)
                place = tree.nodes[place].present if step.present else tree.nodes[place].absent
            assert (place, tree.leaves[place - len(tree.nodes)].label) == (vote.leaf, vote.label)
        assert why.score == pytest.approx(sum(t.vote for t in why.trees if t.label == reply.label))
    assert protolens.load(bundle).predict(file).png().startswith(b"\x89PNG")


def test_tuned_backbones_each_keep_their_own_pass(drawn, photo, tmp_path):
    runs = []
    for seed in (0, 1):
        recipe = tiny_recipe("tesnet", "paper", seed=seed, backbone="test_resnet", least_epoch=0)
        runs.append(train_tiny(drawn / "images", tmp_path / str(seed), recipe))
    model = Model(
        protolens.export([tmp_path / "0", tmp_path / "1"], out=tmp_path / "b", no_int8=True).folder
    )
    image = decode(photo.read_bytes(), model.size)
    scores = sum(run.network(torch.tensor(image.pixels[None]))["scores"][0] for run in runs)
    assert model.infer(image)["scores"] == pytest.approx(np.array(scores), abs=1e-3)
    assert model.predict(photo.read_bytes()).explanation.score == pytest.approx(
        scores.max().item(), 1e-3
    )


def test_runs_that_cannot_be_one_model_are_refused(run_of):
    tesnet, tree = Run.open(run_of("tesnet")), Run.open(run_of("prototree"))
    with pytest.raises(UserError, match="different kinds"):
        joined([tesnet, tree], tesnet.photos())
    with pytest.raises(UserError, match="the same model"):
        joined([tesnet, tesnet], tesnet.photos())
