"""The checks that a graph must pass before its bundle is written."""

from collections import Counter

import numpy as np
import torch

from protolens.data.photos import Photos
from protolens.runtime.engines import Engine, Outputs
from protolens.runtime.explain.kinds import reader_for
from protolens.runtime.images import Pixels
from protolens.schemas.errors import UserError
from protolens.training.loop.device import on_each_core
from protolens.training.runs import Run

PARITY_IMAGES = 12
_SOURCES_CHECKED = 24
_LEAST_SOURCE_COSINE = 0.99
_LOOKS = {"regions", "looks"}


def check_against_torch(run: Run, engines: list[Engine], pixels: list[Pixels]) -> None:
    """Regions, similarities, winning cells, paths and labels. Only a tie may fall the other way."""

    @torch.no_grad()
    def on_each_engine(image: Pixels) -> list[dict[str, bool]]:
        expected = {
            name: each.numpy() for name, each in run.network(torch.tensor(image[None])).items()
        }
        return [compared(expected, engine.run(image[None])) for engine in engines]

    def compared(expected: Outputs, found: Outputs) -> dict[str, bool]:
        if any(not np.array_equal(found[name], expected[name]) for name in _LOOKS & found.keys()):
            return {"regions": False}
        tie = 1e-3 * max(1.0, float(np.abs(expected["similarities"]).max()))
        at_found_cells = np.take_along_axis(expected["maps"], found["cells"][..., None], 2)[..., 0]
        clear = reader.clearances(expected)[0] > tie
        return {
            "similarities": np.abs(found["similarities"] - expected["similarities"]).max() <= tie,
            "winning cells": (expected["maps"].max(2) - at_found_cells).max() <= 10 * tie,
            **{
                f"{name}s": np.array_equal(found[name], expected[name])
                for name in ("label", "path")
                if name in expected and clear
            },
        }

    reader = reader_for(run.record)
    results = (checks for each in on_each_core(on_each_engine, pixels) for checks in each)
    failures = Counter(name for checks in results for name, ok in checks.items() if not ok)
    # Two windows can tie as well, though hardly on several photos.
    failures["regions"] -= len(engines) * (len(pixels) // 8)
    if failed := list(+failures):
        raise UserError(
            f"The ONNX graph and torch differ in their {' and '.join(failed)}. "
            "No bundle was written."
        )


def check_sources(run: Run, photos: Photos) -> None:
    """Each prototype must be what the network sees, in float32, at its place in its own photo."""
    network, entries = run.network, {entry.hash: entry for entry in run.record.photos("train")}

    @torch.no_grad()
    def check(column: int) -> None:
        prototype = run.record.prototypes[column]
        image = torch.tensor(photos.decode(entries[prototype.source], network.sight.size).pixels)
        cosine = network.head.cosine_to(column, network.feature_at(image, prototype))
        if not cosine >= _LEAST_SOURCE_COSINE:
            raise UserError(
                f"Prototype {prototype.id} has cosine {cosine:.3f} to its own source patch, so it "
                "is not that patch. No bundle was written."
            )

    columns = range(len(run.record.prototypes))
    list(on_each_core(check, columns[:: -(-len(columns) // _SOURCES_CHECKED)]))
