"""Measuring each precision that this host offers against float32, on real images."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from protolens.export.cut_outs import LEAST_KEPT, cut_outs_kept
from protolens.runtime.bundle import INT8_GRAPH, Bundle
from protolens.runtime.engines import Engine, Outputs
from protolens.runtime.engines.choice import cpu_settings, engine_for, open_engine
from protolens.runtime.explain.kinds import reader_for
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.images import Pixels
from protolens.runtime.intervals import accuracy_interval
from protolens.runtime.parallel import in_order
from protolens.runtime.probes import check_probes
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.sidecar import Agreement, Measurement, Sidecar

MOST_IMAGES = 1000
_LABELS_KEPT, _BOXES_KEPT, _CONFIDENT = 0.98, 0.9, 0.9
_NEAR_TIE = 0.02


@dataclass(frozen=True)
class Sample:
    """Images for a measurement. The first `len(truth)` were never trained on."""

    pixels: Sequence[Pixels]
    truth: list[int]
    groups: list[int | None] | None = None  # of those
    pictures: list[Image.Image] = field(default_factory=list)  # a few, upright, to cut regions from


def run_all(engine: Engine, pixels: Sequence[Pixels], model: Reasoning) -> Outputs:
    title, extras = f"Running {engine.name} {engine.precision}", ["maps"] if model.regions else []
    rows = list(in_order(lambda image: engine.run(image[None], extras), pixels, title))
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def float32_engine(graph: Path) -> Engine:
    setting = next(each for each in cpu_settings() if each[1] == "float32")
    return engine_for(graph, setting, usable_cpus())


class Measured(NamedTuple):
    measurement: Measurement
    outputs: Outputs  # for the sample


def measure(bundle: Bundle, sample: Sample, exact: Engine, reference: Outputs) -> list[Measured]:
    """`reference` is the answer of `exact`, a float32 engine, to the sample."""

    def measurement(engine: str, precision: str, outputs: Outputs, **check: object) -> Measured:
        right = outputs["label"][: len(sample.truth)] == sample.truth
        fields = {"engine": engine, "precision": precision, "cpu": cpu_name(), "split": "val"}
        scored: dict[str, object] = {"accuracy": None, "count": len(right)}
        if len(right):
            scored |= {
                "accuracy": right.mean(),
                "interval": accuracy_interval(right, sample.groups),
            }
        return Measured(Measurement.model_validate(fields | scored | check), outputs)

    sidecar, results = bundle.sidecar, [measurement(exact.name, "float32", reference)]
    for name, precision in cpu_settings():
        if precision == "bfloat16" or (precision == "int8" and INT8_GRAPH in sidecar.files):
            engine = open_engine(bundle, (name, precision), usable_cpus())
            outputs = run_all(engine, sample.pixels, sidecar)
            kept = agreement(sidecar, reference, outputs)
            if sample.pictures and sidecar.regions:
                cut_outs = cut_outs_kept(sidecar, engine, sample.pictures)
                kept = kept.model_copy(update={"cut_outs": cut_outs})
            usable = passes(kept) and _starts(bundle, engine)
            results.append(measurement(name, precision, outputs, agreement=kept, passed=usable))
    return results


def _starts(bundle: Bundle, engine: Engine) -> bool:
    """What no server would start with must not be recorded as usable."""
    try:
        check_probes(bundle, engine)
    except UserError as error:
        logging.getLogger("protolens").warning("%s", error)
        return False
    return True


def passes(kept: Agreement) -> bool:
    labels = kept.labels >= _LABELS_KEPT and kept.confident_labels == 1
    return (
        labels
        and kept.boxes >= _BOXES_KEPT
        and (kept.cut_outs is None or kept.cut_outs >= LEAST_KEPT)
    )


def agreement(sidecar: Sidecar, reference: Outputs, lower: Outputs) -> Agreement:
    reader, columns, calibration = reader_for(sidecar), sidecar.columns(), sidecar.calibration
    same, boxes = reference["label"] == lower["label"], []
    confident = reader.probabilities(reference)(calibration.scale, calibration.offset) >= _CONFIDENT
    for index in range(len(same)):
        row = {name: values[index] for name, values in reference.items()}
        shown = [columns[id_] for id_ in reader.evidence(row)]
        boxes += _same_places(sidecar, row, shown, lower["cells"][index, shown])
    return Agreement(
        count=len(same),
        labels=same.mean(),
        confident_labels=same[confident].mean() if confident.any() else 1,
        boxes=float(np.mean(boxes)) if boxes else 1,
    )


def _same_places(model: Reasoning, row: Outputs, shown: list[int], cells: np.ndarray) -> list[bool]:
    """A neighbouring cell tells a reader the same, as does a region that matches as well."""
    if model.regions:
        return list(row["similarities"][shown] - row["maps"][shown, cells] <= _NEAR_TIE)
    side = model.grid.side
    apart = np.subtract(np.divmod(row["cells"][shown], side), np.divmod(cells, side))
    return list(np.abs(apart).max(0) <= 1)
