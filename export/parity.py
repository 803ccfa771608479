"""The checks that a graph must pass before its bundle is written."""

import numpy as np
import torch

from protolens.runtime.engines import Engine, Outputs
from protolens.runtime.images import Pixels
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Tree
from protolens.training.models.addons import unit
from protolens.training.runs import Run

PARITY_IMAGES = 32
_LEAST_SOURCE_COSINE = 0.99


def check_against_torch(run: Run, engine: Engine, pixels: list[Pixels]) -> None:
    """Similarities, winning cells, paths and labels. Only a tie may fall the other way."""
    for start in range(0, len(pixels), 8):
        batch = np.stack(pixels[start : start + 8])
        with torch.no_grad():
            expected = {
                name: each.numpy() for name, each in run.network(torch.from_numpy(batch)).items()
            }
        found = engine.run(batch)
        tie = 1e-3 * max(1.0, float(np.abs(expected["similarities"]).max()))
        at_found_cells = np.take_along_axis(expected["maps"], found["cells"][..., None], 2)[..., 0]
        clear = _clear_decisions(run, expected, tie)
        checks = {
            "similarities": np.abs(found["similarities"] - expected["similarities"]).max() <= tie,
            "winning cells": (expected["maps"].max(2) - at_found_cells).max() <= 10 * tie,
            **{
                f"{name}s": np.array_equal(found[name][clear], expected[name][clear])
                for name in ("label", "path")
                if name in expected
            },
        }
        if failed := [name for name, passed in checks.items() if not passed]:
            raise UserError(
                f"The ONNX graph and torch differ in their {' and '.join(failed)}. "
                "No bundle was written."
            )


def _clear_decisions(run: Run, outputs: Outputs, tie: float) -> np.ndarray:
    if isinstance(tree := run.record.decision, Tree):
        margins = np.abs(outputs["similarities"] - [node.threshold for node in tree.nodes])
        return np.asarray(((margins > tie) | (outputs["path"] == 0)).all(1))
    best = np.sort(outputs["scores"])
    return np.asarray(best[:, -1] - best[:, -2] > 10 * tie)


def check_sources(run: Run, engine: Engine, source: str, pixels: Pixels) -> None:
    """The prototypes taken from this photo must be what the graph sees at their cells."""
    latent = torch.from_numpy(engine.run(pixels[None], ["latent"])["latent"][0])
    for prototype, vector in zip(run.record.prototypes, run.network.head.vectors, strict=True):
        if prototype.source == source:
            cosine = float(unit(latent[prototype.cell]) @ unit(vector))
            if not cosine >= _LEAST_SOURCE_COSINE:
                raise UserError(
                    f"Prototype {prototype.id} has cosine {cosine:.3f} to its own source patch in "
                    "the ONNX graph, so it is not that patch. No bundle was written."
                )
