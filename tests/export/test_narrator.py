"""From captions to a served sentence, for both kinds."""

import json
import shutil
import subprocess
import sys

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
    for reply in replies:
        assert f" {reply.label} because " in reply.sentence
        assert reply.sentence.endswith(("beak.", "wing.", "tail."))


def test_a_sentence_changes_nothing_else_and_needs_one_pass(
    speaker, bundle_of, kind, photo, monkeypatch
):
    calls, run = [], speaker.engine.run
    monkeypatch.setattr(speaker.engine, "run", lambda *given: calls.append(1) or run(*given))
    reply = speaker.predict(photo.read_bytes(), SENTENCE).model_dump(exclude={"model"})
    assert len(calls) == 1
    assert reply.pop("sentence")
    plain = Model(bundle_of(kind), "onnxruntime").predict(photo.read_bytes())
    assert reply == plain.model_dump(exclude={"model"})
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
        assert f" {reply['label']} because " in reply["sentence"]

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
