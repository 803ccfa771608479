"""From captions to a served sentence, for both kinds."""

import csv
import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch

from protolens.cli.main import main
from protolens.export.bundling import export_run
from protolens.export.narrator import write_narrator
from protolens.runtime.evidence_cells import EvidenceCells
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.runtime.sentences import STEP_GRAPH, Narrator
from protolens.schemas.errors import UserError
from protolens.schemas.narrator import LONGEST_SENTENCE
from protolens.schemas.reply import Options
from protolens.training.runs import NARRATOR_WEIGHTS, Run
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.naming import suggest_names
from protolens.training.sentences.pipeline import sentences_for, views_of
from tests.support import serving

SENTENCE = Options(sentence=True)


@pytest.fixture(scope="module")
def narrated(kind, run_of, drawn, tmp_path_factory):
    """Holds `run` and `bundle`."""
    folder = tmp_path_factory.mktemp("narrated")
    command = ["narrate", run_of(kind), "--captions", drawn / "captions.csv"]
    assert main([*map(str, command), "--out", str(folder / "run")]) == 0
    run = Run.open(folder / "run")
    export_run(run, run.photos(), folder / "bundle", kind, int8=False)
    return folder


@pytest.fixture(scope="module")
def speaker(narrated):
    return Model(narrated / "bundle", "onnxruntime")


def test_the_bundle_says_what_training_saw(narrated, speaker):
    run = Run.open(narrated / "run")
    entries, photos = run.record.photos("test"), run.photos()
    replies = [speaker.predict(photos.read(entry), SENTENCE) for entry in entries]
    expected = sentences_for(run, views_of(run, photos, entries))
    # Cached features are rounded to bfloat16, which may turn a close choice of words.
    assert np.mean([each.sentence for each in replies] == np.array(expected)) >= 0.6
    assert len({each.sentence for each in replies}) > 1
    assert any(each.phrases for each in replies)
    for reply in replies:
        assert f" {reply.label}{' because ' if reply.phrases else ', but no box'}" in reply.sentence
        named = re.findall(r"\w+ \w+ (?:beak|wing|tail)", reply.sentence)
        assert named == [each.text for each in reply.phrases]
        shown = [(each.box, each.prototype) for each in reply.explanation.matches]
        assert all((each.box, each.prototype) in shown for each in reply.phrases)


def test_a_sentence_depends_only_on_the_looks_taken(speaker, drawn):
    untaken = 0
    for path in sorted(drawn.glob("images/test/*/*.jpg")):
        picture = decode(path.read_bytes(), speaker.size)
        outputs = speaker.infer(picture, SENTENCE)
        features = outputs["features"].copy()
        features[outputs["looks"] :] = 9
        untaken += len(features) - outputs["looks"]
        found = speaker.explain(outputs | {"features": features}, picture, SENTENCE)
        assert found == speaker.explain(outputs, picture, SENTENCE)
    assert untaken


def test_a_suggested_name_is_a_claim_that_the_patchs_own_captions_make(narrated, speaker, drawn):
    record, said = Run.open(narrated / "run").record, defaultdict(str)
    for path, caption in csv.reader((drawn / "captions.csv").read_text().splitlines()):
        said[path] += caption
    paths = {entry.hash: entry.path for entry in record.manifest}
    suggested = [each for each in speaker.sidecar.prototypes if each.suggested_name]
    assert len(suggested) > len(record.prototypes) / 2
    for each in suggested:
        trait, part = each.suggested_name.split()
        assert re.search(rf"{trait} (\w+ )?{part}", said[paths[each.source]])


def test_a_prototype_that_came_later_gets_a_suggestion_unless_it_is_named(narrated):
    run = Run.open(narrated / "run")
    bare = [each.model_copy(update={"suggested_name": None}) for each in run.record.prototypes]
    bare[0] = bare[0].model_copy(update={"name": "mine"})
    bare[1] = bare[1].model_copy(update={"suggested_name": "as before"})
    run = replace(run, record=run.record.model_copy(update={"prototypes": bare}))
    names = [each.suggested_name for each in suggest_names(run, run.photos()).record.prototypes]
    assert names[:2] == [None, "as before"]
    assert any(names[2:])


def test_a_sentence_changes_nothing_else_and_needs_one_pass(
    speaker, bundle_of, kind, photo, monkeypatch
):
    calls, run = [], speaker.engine.run
    monkeypatch.setattr(speaker.engine, "run", lambda *given: calls.append(1) or run(*given))
    reply = speaker.predict(photo.read_bytes(), SENTENCE)
    assert len(calls) == 1
    assert reply.sentence
    for each in reply.explanation.matches:
        each.prototype = each.prototype.model_copy(update={"suggested_name": None})
    plain = Model(bundle_of(kind), "onnxruntime").predict(photo.read_bytes())
    added = {"model", "sentence", "phrases"}
    assert reply.model_dump(exclude=added) == plain.model_dump(exclude=added)
    assert "sentence" not in speaker.predict(photo.read_bytes()).model_dump()


def test_the_generator_is_told_cells_that_the_explanation_shows(speaker, photo):
    picture = decode(photo.read_bytes(), speaker.size)
    outputs = speaker.infer(picture)
    why = speaker.explain(outputs, picture).explanation
    shown = why.evidence if why.kind == "concepts" else [s for s in why.steps if s.present]
    ids = [each.id for each in speaker.sidecar.prototypes]
    cells = {outputs["cells"][ids.index(each.prototype.id)] for each in shown or why.steps}
    shares = EvidenceCells(speaker.sidecar).shares(outputs)
    assert set(np.flatnonzero(shares)) == cells
    assert shares.sum() == pytest.approx(1)


def test_a_bundle_without_a_generator_says_how_to_add_one(model):
    assert not model.info.sentences
    with pytest.raises(UserError, match="protolens narrate RUN --captions"):
        model.predict(b"not even read", SENTENCE)


def test_the_bundle_holds_no_path_of_this_machine(narrated):
    for path in (narrated / "bundle/narrator").iterdir():
        assert b"training/sentences" not in path.read_bytes()


@pytest.mark.parametrize("kind", ["tesnet"], indirect=True)
class TestOneKind:
    def test_it_is_served(self, narrated, photo, tmp_path):
        with serving(tmp_path, narrated / "bundle") as server:
            reply = server.client.post("/predict?sentence=true", content=photo.read_bytes()).json()
            assert server.client.get("/models").json()["models"][0]["sentences"]
        assert f" {reply['label']}" in reply["sentence"]
        assert all(each["text"] in reply["sentence"] for each in reply["phrases"])

    def test_it_needs_no_torch(self, narrated, photo):
        code = (
            "import sys; sys.modules['torch'] = None; from protolens.cli.main import main; "
            "sys.exit(main(sys.argv[1:]))"
        )
        command = [sys.executable, "-c", code, "predict", narrated / "bundle", photo, "--sentence"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["sentence"].startswith("This is a")

    def test_a_graph_that_differs_from_torch_is_refused(
        self, narrated, speaker, tmp_path, monkeypatch
    ):
        advance = Generator.advance

        def wrong_once_exported(self, *inputs):
            logits, state = advance(self, *inputs)
            return (-logits if torch.onnx.is_in_onnx_export() else logits), state

        monkeypatch.setattr(Generator, "advance", wrong_once_exported)
        engine, size = speaker.engine, speaker.size
        pixels = [np.zeros((size, size, 3), np.uint8)]
        with pytest.raises(UserError, match="ONNX graphs and torch differ"):
            write_narrator(Run.open(narrated / "run"), engine, pixels, tmp_path)

    def test_a_sentence_that_runs_on_is_cut_where_it_may_end(self, narrated, speaker, tmp_path):
        run = Run.open(narrated / "run")
        run.narrator.follows[:, 1:] = True
        run.narrator.output.bias[0] = -1000
        pixels = np.zeros((1, speaker.size, speaker.size, 3), np.uint8)
        write_narrator(run, speaker.engine, [*pixels], tmp_path)
        narrator = Narrator(tmp_path, run.record)
        outputs = {name: each[0] for name, each in speaker.engine.run(pixels, ["features"]).items()}
        tokens = narrator.tokens(narrator.look(outputs))
        assert LONGEST_SENTENCE / 2 < len(tokens) <= LONGEST_SENTENCE
        assert run.record.narrator.words[tokens[-1]] in ("beak", "wing", "tail")

    def test_damage_is_named(self, narrated, tmp_path):
        folder = shutil.copytree(narrated, tmp_path / "copy")
        (folder / "run" / NARRATOR_WEIGHTS).unlink()
        with pytest.raises(UserError, match=f"{NARRATOR_WEIGHTS} is missing"):
            Run.open(folder / "run")
        (folder / "bundle" / STEP_GRAPH).write_bytes(b"")
        with pytest.raises(UserError, match="damaged or altered"):
            Model(folder / "bundle")
