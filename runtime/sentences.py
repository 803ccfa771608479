"""A bundle's sentence generator. It reads the classifier's outputs, and changes none of them."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnxruntime

from protolens.runtime.engines import Outputs
from protolens.runtime.evidence_cells import EvidenceCells
from protolens.runtime.phrasing import frame, readable_names
from protolens.schemas.narrator import END, LONGEST_SENTENCE, Wording
from protolens.schemas.reasoning import Reasoning

LOOK_GRAPH = "narrator/look.onnx"
STEP_GRAPH = "narrator/step.onnx"
WORDS = "narrator/words.json"
# What the first graph gives the second.
SEEN = ("context", "hints")


def has_narrator(files: Collection[str]) -> bool:
    return {LOOK_GRAPH, STEP_GRAPH, WORDS} <= set(files)


class Narrator:
    """Thread-safe. It runs in float32 on the caller's core, whatever runs the classifier."""

    def __init__(self, folder: Path, model: Reasoning) -> None:
        self._look, self._step = _session(folder / LOOK_GRAPH), _session(folder / STEP_GRAPH)
        self._words = Wording.model_validate_json((folder / WORDS).read_bytes()).words
        self._names, self._matched = readable_names(model.labels), EvidenceCells(model)
        shapes = {each.name: each.shape for each in self._step.get_inputs()}
        self._start = {
            "state": np.zeros(shapes["state"], np.float32),
            "history": np.full(shapes["history"], END, np.int64),
        }

    def sentence(self, outputs: Outputs) -> str:
        """`outputs` has no batch axis, and holds `features`."""
        words = [self._words[token] for token in self.tokens(self.look(outputs))]
        return frame(self._names[outputs["label"]], words)

    def look(self, outputs: Outputs) -> Outputs:
        inputs = {name: np.asarray(outputs[name])[None] for name in ("features", "pooled", "label")}
        inputs["matched"] = self._matched.shares(outputs)[None]
        return dict(zip(SEEN, self._look.run(SEEN, inputs), strict=True))

    def tokens(self, seen: Outputs) -> list[int]:
        """Greedy. A sentence that runs on is cut where it could last have ended."""
        tokens: list[int] = []
        carried, whole = self._start, 0
        for _ in range(LONGEST_SENTENCE + 1):
            state, history, may_end = self._step.run(None, seen | carried)
            whole = len(tokens) if may_end[0] else whole
            if history[0, -1] == END:
                break
            carried = {"state": state, "history": history}
            tokens.append(int(history[0, -1]))
        return tokens[: whole or LONGEST_SENTENCE]


def _session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
