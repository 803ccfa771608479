"""What holds for every reply, over both kinds and arbitrary images."""

import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from protolens.data.drawn.scene import draw_scene
from protolens.runtime.boxes import cell_box
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.schemas.reasoning import Grid
from protolens.schemas.reply import Options
from protolens.training.runs import Run

EVERYTHING = Options(alternatives=100, heatmaps=True)


def encoded(picture, orientation=1):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    picture.save(file, "PNG", exif=exif)
    return file.getvalue()


@st.composite
def pictures(draw):
    seed, size = draw(st.integers(0, 2**32 - 1)), draw(st.tuples(*[st.integers(1, 500)] * 2))
    if draw(st.booleans()):
        return draw_scene(seed % 9, seed).picture.resize(size)
    noise = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize(size)


def matches_in(reply):
    why = reply.explanation
    return why.evidence if why.kind == "concepts" else why.steps


@given(picture=pictures())
def test_the_explanation_is_the_decision(model, picture):
    photo = decode(encoded(picture), model.size)
    outputs = model.infer(photo)
    reply, sidecar = model.explain(outputs, photo), model.sidecar
    ids = [prototype.id for prototype in sidecar.prototypes]
    similarity = dict(zip(ids, outputs["similarities"].tolist(), strict=True))
    why = reply.explanation
    assert all(each.similarity == similarity[each.prototype.id] for each in matches_in(reply))
    assert all(other.probability <= reply.probability for other in reply.alternatives)
    if why.kind == "concepts":
        assert why.score == pytest.approx(sum(e.contribution for e in why.evidence) + why.rest)
        assert all(e.contribution == pytest.approx(e.weight * e.similarity) for e in why.evidence)
        scores = [
            sum(term.weight * similarity[term.prototype] for term in terms)
            for terms in sidecar.decision.terms
        ]
        assert scores == pytest.approx(outputs["scores"].tolist(), abs=1e-4)
        assert why.score == pytest.approx(scores[sidecar.labels.index(reply.label)])
        assert why.score == pytest.approx(max(scores), abs=1e-5)
    else:
        place, tree = 0, sidecar.decision
        for step in why.steps:
            node = tree.nodes[place]
            assert (step.node, step.prototype.id) == (place, node.prototype)
            assert step.threshold == node.threshold
            assert step.present == (step.similarity > step.threshold)
            place = node.present if step.present else node.absent
        assert place == why.leaf
        assert {leaf.id: leaf.label for leaf in tree.leaves}[place] == reply.label


def test_each_prototype_is_a_real_training_patch(model, run_of, kind):
    run = Run.open(run_of(kind))
    training = {entry.hash: entry for entry in run.record.photos("train")}
    for column, prototype in enumerate(model.sidecar.prototypes):
        entry = training[prototype.source]
        photo = run.photos().decode(entry, model.size)
        assert model.infer(photo, EVERYTHING)["maps"][column, prototype.cell] >= 0.99
        assert prototype.label == entry.label
        assert prototype.box == cell_box(prototype.cell, run.record.grid, photo.width, photo.height)


@given(picture=pictures(), orientation=st.integers(1, 8))
def test_boxes_hold_the_winning_cell_of_the_upright_image(model, picture, orientation):
    reply = model.predict(encoded(picture, orientation), EVERYTHING)
    width, height = picture.size[::-1] if orientation >= 5 else picture.size
    assert (reply.image.width, reply.image.height) == (width, height)
    for match in matches_in(reply):
        heat, (x0, y0, x1, y1) = np.array(match.heatmap), match.box
        assert 0 <= x0 < x1 <= width
        assert 0 <= y0 < y1 <= height
        assert heat.max() == pytest.approx(match.similarity, abs=1e-3)
        centres = (np.argwhere(heat == heat.max()) + 0.5) / len(heat) * (height, width)
        assert any(x0 <= x <= x1 and y0 <= y <= y1 for y, x in centres)


@given(width=st.integers(100, 9000), height=st.integers(100, 9000))
def test_default_boxes_are_at_most_a_tenth_of_the_image(width, height):
    boxes = np.array(
        [cell_box(cell, Grid(side=16, window=3), width, height) for cell in range(256)]
    )
    assert (boxes[:, 2:] - boxes[:, :2]).prod(1).max() <= width * height / 10


def test_a_box_is_its_window_cut_at_the_border():
    grid = Grid(side=16, window=3)
    assert cell_box(2 * 16 + 5, grid, 320, 160) == (80, 10, 140, 40)
    assert cell_box(0, grid, 320, 160) == (0, 0, 40, 20)
    assert cell_box(255, grid, 500, 375) == (437, 328, 500, 375)


def test_training_evaluation_and_serving_see_the_same_pixels(bundle_of, run_of, kind, server):
    run, reference = Run.open(run_of(kind)), Model(bundle_of(kind), "onnxruntime")
    local = Model(bundle_of(kind))
    for entry in run.record.photos("val"):
        data = run.photos().read(entry)
        trained = run.network(torch.tensor(run.photos().decode(entry, local.size).pixels[None]))
        exported = reference.infer(decode(data, local.size))
        assert exported["similarities"] == pytest.approx(trained["similarities"][0], abs=1e-3)
        served = server.client.post("/predict", params={"model": kind}, content=data)
        assert served.json() == local.predict(data).model_dump(mode="json")


@given(picture=pictures(), heatmaps=st.booleans(), contrast=st.sampled_from([None, "Bosk"]))
def test_one_backbone_pass_gives_the_whole_reply(model, picture, heatmaps, contrast):
    passes, run = [], model.engine.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model.engine, "run", lambda *given: passes.append(given[0]) or run(*given))
        model.predict(encoded(picture), Options(heatmaps=heatmaps, contrast=contrast))
    assert [len(batch) for batch in passes] == [model.engine.batch_size]
