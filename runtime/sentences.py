"""A bundle's sentence generator. It reads the classifier's outputs, and changes none of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from protolens.runtime.engines import Outputs
from protolens.runtime.evidence_cells import EvidenceCells
from protolens.runtime.grounding import Grounder
from protolens.runtime.phrasing import frame, readable_names
from protolens.runtime.rewriting import Bans, banned, supported_sentence
from protolens.schemas.narrator import END, LONGEST_SENTENCE, Wording
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import Match, Phrase, Reply

LOOK_GRAPH = "narrator/look.onnx"
STEP_GRAPH = "narrator/step.onnx"
WORDS = "narrator/words.json"
# What the first graph gives the second.
SEEN = ("context", "hints")
# Its third output, if the model has regions: which of them supports which claim.
SUPPORT = "support"


class Narrator:
    """Thread-safe. It runs in float32 on the caller's core, whatever runs the classifier."""

    def __init__(self, folder: Path, model: Reasoning) -> None:
        self._look, self._step = _session(folder / LOOK_GRAPH), _session(folder / STEP_GRAPH)
        wording = Wording.model_validate_json((folder / WORDS).read_bytes())
        self._words = wording.words
        self._grounder = Grounder(wording.lexicon) if wording.lexicon else None
        self._looked = [each.name for each in self._look.get_outputs()]
        self._names, self._matched = readable_names(model.labels), EvidenceCells(model)
        shapes = {each.name: each.shape for each in self._step.get_inputs()}
        self._start = {
            "state": np.zeros(shapes["state"], np.float32),
            "history": np.full(shapes["history"], END, np.int64),
        }

    def tell(self, outputs: Outputs, reply: Reply) -> tuple[str, list[Phrase] | None]:
        """The sentence and its phrases. `outputs` has no batch axis, and holds `features`."""
        name, seen = self._names[outputs["label"]], self.look(outputs)

        def write(bans: Bans) -> list[str]:
            return [self._words[token] for token in self.tokens(seen, bans)]

        if self._grounder is None:
            return frame(name, write([])), None
        best = _best_in_each_region(reply, self._matched.prototypes(outputs))
        grounded = supported_sentence(write, self._grounder, seen[SUPPORT][0], best)
        return frame(name, grounded.words), [
            Phrase(text=text, box=best[region].box, prototype=best[region].prototype)
            for text, region in grounded.phrases
        ]

    def look(self, outputs: Outputs) -> Outputs:
        inputs = {name: np.asarray(outputs[name])[None] for name in ("features", "pooled", "label")}
        inputs["matched"] = self._matched.shares(outputs)[None]
        return dict(zip(self._looked, self._look.run(None, inputs), strict=True))

    def tokens(self, seen: Outputs, bans: Bans | None = None) -> list[int]:
        """Greedy. A sentence that runs on is cut where it could last have ended."""
        tokens: list[int] = []
        given, carried, whole = {name: seen[name] for name in SEEN}, self._start, 0
        for hints in banned(seen["hints"], bans or [], self._words):
            state, history, may_end = self._step.run(None, given | carried | {"hints": hints})
            whole = len(tokens) if may_end[0] else whole
            if history[0, -1] == END:
                break
            carried = {"state": state, "history": history}
            tokens.append(int(history[0, -1]))
        return tokens[: whole or LONGEST_SENTENCE]


def _best_in_each_region(reply: Reply, evidence: Sequence[int]) -> dict[int, Match]:
    """Of the matches that the reply shows and that speak for its label."""
    matches = (each for each in reply.explanation.matches if each.prototype.id in evidence)
    ordered = sorted(matches, key=lambda each: each.similarity)
    return {reply.looked_at.index(each.seen): each for each in ordered}


def _session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
