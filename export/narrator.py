"""The sentence generator as two small ONNX graphs: one looks at an image, one adds a word."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from protolens.export.graph import OPSET, save_without_notes
from protolens.runtime.engines import Engine
from protolens.runtime.evidence_cells import EvidenceCells
from protolens.runtime.images import Pixels
from protolens.runtime.sentences import LOOK_GRAPH, SEEN, STEP_GRAPH, SUPPORT, WORDS, Narrator
from protolens.schemas.errors import UserError
from protolens.schemas.narrator import END, LONGEST_SENTENCE, Wording
from protolens.schemas.reasoning import Grid
from protolens.training.features.backbone import average_window
from protolens.training.runs import Run
from protolens.training.sentences.detectors import regions
from protolens.training.sentences.generator import Generator
from protolens.training.sentences.views import matched_patches

_CHECKED_IMAGES = 16
_TIE = 1e-3


class _Look(nn.Module):
    def __init__(self, generator: Generator, grid: Grid) -> None:
        super().__init__()
        self.generator, self.grid = generator, grid

    def forward(
        self, features: Tensor, pooled: Tensor, label: Tensor, matched: Tensor
    ) -> tuple[Tensor, ...]:
        cells = average_window(features, self.grid)
        seen = pooled, matched_patches(cells, matched), regions(cells, self.grid)
        generator = self.generator
        description = generator.describe(*seen, matched)
        support = [generator.detectors(cells)] if generator.settings.claims else []
        return generator.context(description, label), generator.hints(description), *support


class _Step(nn.Module):
    """`history` holds the latest tokens, the newest last. `may_end` speaks of it as it came."""

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator

    def forward(
        self, context: Tensor, hints: Tensor, state: Tensor, history: Tensor
    ) -> tuple[Tensor, ...]:
        logits, state = self.generator.advance(context, state, history[:, -1])
        token = self.generator.choose(logits, hints, history)
        may_end = self.generator.follows[history[:, -1]][:, END]
        return state, torch.cat([history[:, 1:], token[:, None]], 1), may_end


def write_narrator(run: Run, engine: Engine, pixels: list[Pixels], folder: Path) -> None:
    """Write the run's generator, if it has one, and check it against torch on `pixels`."""
    if run.narrator is None or run.record.narrator is None:
        return
    generator, look = run.narrator, _Look(run.narrator, run.record.grid).eval()
    matched, images = EvidenceCells(run.record), []
    for image in pixels[:_CHECKED_IMAGES]:
        batch = engine.run(image[None], ["features"])
        outputs = {name: values[0] for name, values in batch.items()}
        batch["matched"] = matched.shares(outputs)[None]
        names = "features", "pooled", "label", "matched"
        images.append((outputs, {name: torch.from_numpy(batch[name]) for name in names}))

    example = images[0][1]
    start = {
        **dict(zip(SEEN, look(**example), strict=False)),
        "state": torch.zeros(4, 1, generator.settings.width),
        "history": torch.full((1, LONGEST_SENTENCE), END),
    }
    (folder / WORDS).parent.mkdir()
    words = Wording(words=run.record.narrator.words, lexicon=run.record.narrator.lexicon)
    (folder / WORDS).write_text(words.model_dump_json(exclude_none=True), encoding="utf-8")
    _write(look, example, [*SEEN, SUPPORT] if words.lexicon else [*SEEN], folder / LOOK_GRAPH)
    results = ["next_state", "next_history", "may_end"]
    _write(_Step(generator).eval(), start, results, folder / STEP_GRAPH)

    narrator = Narrator(folder, run.record)
    for outputs, inputs in images:
        expected, found = look(**inputs), narrator.look(outputs)
        pairs = zip(found.values(), expected, strict=True)
        close = all(np.allclose(ours, torchs.numpy(), atol=_TIE) for ours, torchs in pairs)
        context, hints, *_ = expected
        if not close or not _is_greedy(generator, context, hints, narrator.tokens(found)):
            raise UserError(
                "The sentence generator's ONNX graphs and torch differ. No bundle was written."
            )


def _write(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module, kwargs=inputs, output_names=outputs, opset_version=OPSET, verbose=False
        )
    assert program is not None
    save_without_notes(program.model_proto, path)


def _is_greedy(generator: Generator, context: Tensor, hints: Tensor, tokens: list[int]) -> bool:
    """Whether torch chooses each of `tokens` too. Only a tie may fall the other way."""
    state = torch.zeros(4, 1, generator.settings.width)
    history = torch.full((1, LONGEST_SENTENCE), END)
    for token in torch.tensor(tokens).view(-1, 1, 1):
        logits, state = generator.advance(context, state, history[:, -1])
        favoured = logits.scatter_add(1, token, torch.tensor([[10 * _TIE]]))
        if generator.choose(favoured, hints, history) != token:
            return False
        history = torch.cat([history[:, 1:], token], 1)
    return True
