"""Measuring each precision that this host offers against float32, on real images."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from protolens.runtime.bundle import INT8_GRAPH, Bundle
from protolens.runtime.engines import Engine, Outputs
from protolens.runtime.engines.choice import cpu_settings, open_engine
from protolens.runtime.explain import Explainer
from protolens.runtime.host import cpu_name, usable_cpus
from protolens.runtime.images import Pixels
from protolens.runtime.parallel import in_order
from protolens.runtime.probes import check_probes
from protolens.schemas.errors import UserError
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import ConceptsExplanation, ModelRef, Options
from protolens.schemas.sidecar import Agreement, Measurement, Sidecar

MOST_IMAGES = 1000
_LABELS_KEPT, _BOXES_KEPT, _CONFIDENT = 0.98, 0.9, 0.9


@dataclass(frozen=True)
class Sample:
    """Images for a measurement. The first `len(truth)` were never trained on."""

    pixels: Sequence[Pixels]
    truth: list[int]


def run_all(engine: Engine, pixels: Sequence[Pixels]) -> Outputs:
    title = f"Running {engine.name} {engine.precision}"
    run: Callable[[Pixels], Outputs] = lambda image: engine.run(image[None])  # noqa: E731
    rows = list(in_order(run, pixels, title))
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def measure(bundle: Bundle, sample: Sample, reference: Outputs) -> list[Measurement]:
    """`reference` is ONNX Runtime's float32 answer to the sample."""

    def measurement(engine: str, precision: str, outputs: Outputs, **check: object) -> Measurement:
        right = outputs["label"][: len(sample.truth)] == sample.truth
        fields = {"engine": engine, "precision": precision, "cpu": cpu_name(), "split": "val"}
        scored = {"accuracy": right.mean() if len(right) else None, "count": len(right)}
        return Measurement.model_validate(fields | scored | check)

    results = [measurement("onnxruntime", "float32", reference)]
    for name, precision in cpu_settings():
        if precision == "bfloat16" or (precision == "int8" and INT8_GRAPH in bundle.sidecar.files):
            engine = open_engine(bundle, (name, precision), usable_cpus())
            outputs = run_all(engine, sample.pixels)
            kept = agreement(bundle.sidecar, reference, outputs)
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
    return kept.labels >= _LABELS_KEPT and kept.confident_labels == 1 and kept.boxes >= _BOXES_KEPT


def agreement(sidecar: Sidecar, reference: Outputs, lower: Outputs) -> Agreement:
    ref = ModelRef(name=sidecar.name, kind=sidecar.kind, version=sidecar.version)
    explainer, options = (
        Explainer(sidecar, sidecar.calibration, ref, False),
        Options(alternatives=0),
    )
    column = {prototype.id: index for index, prototype in enumerate(sidecar.prototypes)}
    same = reference["label"] == lower["label"]
    confident, boxes = np.zeros_like(same), []
    for index in range(len(same)):
        row = {name: values[index] for name, values in reference.items()}
        reply = explainer.explain(row, 1, 1, options)
        confident[index] = reply.probability >= _CONFIDENT
        why = reply.explanation
        shown = (
            why.evidence
            if isinstance(why, ConceptsExplanation)
            else [s for s in why.steps if s.present]
        )
        columns = [column[match.prototype.id] for match in shown]
        boxes += _are_neighbours(sidecar, row["cells"][columns], lower["cells"][index, columns])
    return Agreement(
        count=len(same),
        labels=same.mean(),
        confident_labels=same[confident].mean() if confident.any() else 1,
        boxes=float(np.mean(boxes)) if boxes else 1,
    )


def _are_neighbours(model: Reasoning, cells: np.ndarray, others: np.ndarray) -> list[bool]:
    apart = np.subtract(np.divmod(cells, model.grid.side), np.divmod(others, model.grid.side))
    return list(np.abs(apart).max(0) <= 1)
