"""What holds for every reply, over both kinds and arbitrary images."""

import functools
import io

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from protolens.data.drawn.scene import draw_scene
from protolens.export.graph import Graph
from protolens.runtime.boxes import cell_box, seen_box
from protolens.runtime.engines.open_vino import OpenVinoEngine
from protolens.runtime.images import decode, resize
from protolens.runtime.model import Model
from protolens.schemas.reasoning import Grid
from protolens.schemas.reply import Options
from protolens.training.runs import Run

EVERYTHING = Options(alternatives=100, heatmaps=True)
opened = functools.cache(Run.open)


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
    return reply.explanation.matches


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
            assert (step.node, step.patches) == (place, len(node.prototypes))
            assert step.prototype.id == max(node.prototypes, key=similarity.get)
            assert step.threshold == node.threshold
            assert step.present == (step.similarity > step.threshold)
            place = node.present if step.present else node.absent
        assert place == why.leaf
        assert {leaf.id: leaf.label for leaf in tree.leaves}[place] == reply.label


def test_each_prototype_is_a_real_training_patch(model, run_of, kind):
    run = Run.open(run_of(kind))
    exact = Model(model.bundle.folder, precision="float32").engine
    training = {entry.hash: entry for entry in run.record.photos("train")}
    for column, prototype in enumerate(model.sidecar.prototypes):
        entry = training[prototype.source]
        photo = run.photos().decode(entry, model.size)
        features = torch.tensor(exact.run(photo.pixels[None], ["features"])["features"][0])
        assert run.network.head.cosine_to(column, features[prototype.cell]) >= 0.99
        assert prototype.label == entry.label
        corners = model.infer(photo)["regions"][prototype.cell].tolist()
        assert prototype.box == prototype.seen == seen_box(corners, model.size, 256, 256)


@given(picture=pictures(), orientation=st.integers(1, 8))
def test_boxes_hold_the_winning_cell_of_the_upright_image(model, picture, orientation):
    reply = model.predict(encoded(picture, orientation), EVERYTHING)
    width, height = picture.size[::-1] if orientation >= 5 else picture.size
    assert (reply.image.width, reply.image.height) == (width, height)
    for match in matches_in(reply):
        heat, (x0, y0, x1, y1) = np.array(match.heatmap), match.box
        assert match.box == match.seen in reply.looked_at
        assert 0 <= x0 < x1 <= width
        assert 0 <= y0 < y1 <= height
        assert heat.max() == pytest.approx(match.similarity, abs=1e-3)
        centres = (np.argwhere(heat == heat.max()) + 0.5) / len(heat) * (height, width)
        assert any(x0 <= x <= x1 and y0 <= y <= y1 for y, x in centres)


@given(
    size=st.tuples(*[st.integers(20, 3000)] * 2),
    canvas=st.sampled_from([246, 344, 491]),
    place=st.tuples(*[st.floats(0, 1)] * 2),
)
def test_no_pixel_outside_seen_reaches_a_region(size, canvas, place):
    left, top = (2 + round(share * (canvas - 172)) for share in place)
    seen = seen_box((left, top, left + 168, top + 168), canvas, *size)
    black, white = Image.new("RGB", size), Image.new("RGB", size, "white")
    black.paste((90, 90, 90), seen)
    white.paste((90, 90, 90), seen)
    for picture in (black, white):
        assert (resize(picture, canvas)[top : top + 168, left : left + 168] == 90).all()
    assert seen[2] - seen[0] <= 172 / canvas * size[0] + 5


@given(picture=pictures(), seed=st.integers(0, 99))
def test_a_match_depends_on_no_pixel_outside_its_seen(run_of, kind, picture, seed):
    network = opened(run_of(kind)).network
    windows, size = network.chooser.windows, network.sight.size
    corners = network.chooser(torch.tensor(resize(picture, size)[None]))[0][:, :1]
    seen = seen_box(corners[0, 0].tolist(), size, *picture.size)
    noise = np.random.default_rng(seed).integers(0, 256, (*picture.size[::-1], 3), np.uint8)
    changed = Image.fromarray(noise)
    changed.paste(picture.crop(seen), seen)
    crops = (
        windows.cut(torch.tensor(resize(each, size)[None]), corners) for each in (picture, changed)
    )
    one, other = (network.head.match(network.backbone.each_alone(each)).maps for each in crops)
    assert torch.equal(one, other)


def test_a_look_counts_only_where_those_before_leave_the_label_open(run_of, kind, tmp_path):
    """In torch, in the graph alone, and in the engine that skips the other passes."""
    run = Run.open(run_of(kind))
    network, entries = run.network, run.record.photos("test")
    pixels = np.stack([run.photos().decode(each, network.sight.size).pixels for each in entries])
    so_far = network.head.match(network(torch.from_numpy(pixels))["features"]).maps.cummax(1).values
    first, second = (network.head.sureness(so_far[:, look]) for look in (0, 1))
    network.look_on_below.fill_(first.quantile(0.5))
    network.widen_below.fill_(second[first < network.look_on_below].quantile(0.5))
    expected = network(torch.from_numpy(pixels))
    assert expected["looks"].bincount().tolist() == [0, 8, 4, 4]
    assert torch.equal(expected["widened"], expected["looks"] == 3)
    assert torch.equal(expected["similarities"], so_far[range(16), expected["looks"] - 1])
    assert (expected["cells"] < expected["looks"][:, None]).all()

    Graph.of(network).write(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(
        tmp_path / "model.onnx", providers=["CPUExecutionProvider"]
    )
    assert session.run(["label"], {"image": pixels})[0].tolist() == expected["label"].tolist()
    engine, calls = OpenVinoEngine(tmp_path / "model.onnx", "float32", 1), []
    infer = engine._infer
    engine._infer = lambda part, inputs: calls.append(part) or infer(part, inputs)
    found = np.concatenate([engine.run(image[None])["similarities"] for image in pixels])
    assert found == pytest.approx(expected["similarities"].numpy(), abs=1e-3)
    assert calls.count(engine._backbone) == expected["looks"].sum()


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
def test_one_run_of_the_graph_gives_the_whole_reply(model, picture, heatmaps, contrast):
    passes, run = [], model.engine.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model.engine, "run", lambda *given: passes.append(given[0]) or run(*given))
        model.predict(encoded(picture), Options(heatmaps=heatmaps, contrast=contrast))
    assert [len(batch) for batch in passes] == [model.engine.batch_size]
