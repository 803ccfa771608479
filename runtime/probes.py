"""The start-up check: drawn images whose float32 outputs are stored in the bundle.

A precision that passed on one CPU can fail on another; int8 saturates without VNNI, for example.
"""

import io
from pathlib import Path

import numpy as np

from protolens.runtime.bundle import PROBES, Bundle
from protolens.runtime.engines import WHOLE, Engine
from protolens.runtime.images import Pixels
from protolens.schemas.errors import UserError

# Largest relative error of an output, well above the rounding of a sound engine.
_TOLERANCE = {"float32": 0.002, "bfloat16": 0.1, "int8": 0.3}


def write_probes(path: Path, pixels: Pixels, reference: Engine, regions: bool) -> None:
    """With regions it takes one pass, as rounding could change how many looks a drawing gets."""
    pixels, names = (pixels[:1], [WHOLE]) if regions else (pixels, ["pooled", "similarities"])
    outputs = reference.run(pixels, {WHOLE}.intersection(names))
    np.savez_compressed(path, image=pixels, **{name: outputs[name] for name in names})  # type: ignore[arg-type]


def check_probes(bundle: Bundle, engine: Engine) -> None:
    # Read after the graph, so this also shows that the folder was not replaced while it loaded.
    with np.load(io.BytesIO(bundle.read(PROBES))) as probes:
        names = [name for name in probes.files if name != "image"]
        answers = [engine.run(each[None], {WHOLE}.intersection(names)) for each in probes["image"]]
        for name in names:
            found = np.concatenate([answer[name] for answer in answers])
            error = np.linalg.norm(found - probes[name]) / np.linalg.norm(probes[name])
            if not error <= _TOLERANCE[engine.precision]:
                raise UserError(
                    f"{engine.name} {engine.precision} failed the start-up probes on this host: "
                    f"its `{name}` output is off by {error:.1%}."
                )
