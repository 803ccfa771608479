"""Writing a bundle, whole and checked, or not at all."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from protolens.data.photos import Photos
from protolens.export.cut_outs import CUT_OUT_IMAGES, LEAST_KEPT, TOLERANCE, cut_outs_kept
from protolens.export.graph import Graph, fits_one_file
from protolens.export.narrator import write_narrator
from protolens.export.parity import PARITY_IMAGES, check_against_torch, check_sources
from protolens.export.pictures import other_drawings, probe_images, write_patches
from protolens.export.precision import MOST_IMAGES, Sample, float32_engine, measure, run_all
from protolens.export.review import check_limits, fold_answers, with_promise
from protolens.runtime.bundle import GRAPH, INT8_GRAPH, PROBES, SIDECAR, Bundle, content_version
from protolens.runtime.calibration import HeldOut, calibrate
from protolens.runtime.engines import Outputs
from protolens.runtime.engines.choice import cpu_settings
from protolens.runtime.engines.onnx_runtime import OnnxRuntimeEngine
from protolens.runtime.host import cpu_name
from protolens.runtime.images import Pixels, open_upright
from protolens.runtime.parallel import in_order
from protolens.runtime.probes import write_probes
from protolens.runtime.seen import write_seen
from protolens.runtime.storage import file_hash, whole_folder
from protolens.schemas.errors import UserError
from protolens.schemas.review import Limits
from protolens.schemas.run import Entry, RunRecord
from protolens.schemas.sidecar import (
    BUNDLE_FORMAT,
    NAME_PATTERN,
    Calibration,
    Measurement,
    Preprocessing,
    Sidecar,
)
from protolens.training.runs import Run

# A precision is measured on the validation photos, and on training photos up to this many.
_LEAST_IMAGES = 150
_NO_LIMITS = Limits()


def export_run(
    run: Run,
    photos: Photos,
    out: Path,
    name: str,
    pictures: bool = True,
    int8: bool = True,
    overwrite: bool = False,
    most_images: int = MOST_IMAGES,
    limits: Limits = _NO_LIMITS,
) -> Bundle:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError(
            f"{name!r} cannot name a model. Give a --name of letters, digits, spaces and . _ -"
        )
    record, size = run.record, run.network.sight.size
    check_limits(record, limits)
    # A promise from cross-validation is of float32 alone, so an int8 graph would go unused.
    int8 = int8 and not (limits and fold_answers(record))
    with whole_folder(out, SIDECAR, overwrite) as draft:
        sample = _sample(run, photos, most_images)
        check_sources(run, photos)
        _write_graphs(run, photos, draft, int8)
        # The graph as any runtime reads it, and as the float32 engine that would serve it here.
        plain, few = OnnxRuntimeEngine(draft / GRAPH), list(sample.pixels[:PARITY_IMAGES])
        engine = float32_engine(draft / GRAPH)
        check_against_torch(run, [plain, engine], few)
        write_narrator(run, engine, few, draft)
        write_probes(draft / PROBES, probe_images(size), plain, record.regions is not None)
        write_seen(draft, record.labels, record.manifest)
        if pictures:
            write_patches(record, photos, draft)

        reference = run_all(engine, sample.pixels, record)
        files = (path for path in sorted(draft.rglob("*")) if path.is_file())
        sidecar = Sidecar(
            **record.reasoning_fields(),
            format_version=BUNDLE_FORMAT,
            name=name,
            version="",
            backbone=record.architecture.name if record.architecture else record.recipe.backbone,
            preprocessing=Preprocessing(size=size, levels=record.levels),
            calibration=_calibration(record, reference, sample.truth),
            files={path.relative_to(draft).as_posix(): file_hash(path) for path in files},
            accuracy=[],
        )
        if (kept := cut_outs_kept(sidecar, engine, sample.pictures)) < LEAST_KEPT:
            raise UserError(
                f"Only {kept:.0%} of the matches keep their similarity within {TOLERANCE} when "
                f"their region is cut out and sent alone, and {LEAST_KEPT:.0%} must. The reasons "
                "could not be checked, so no bundle was written. Try another --backbone or --box."
            )
        measured = measure(Bundle(draft, sidecar), sample, engine, reference)
        accuracy = _cross_validated(record) + [each.measurement for each in measured]
        bundle = Bundle(draft, sidecar.model_copy(update={"accuracy": accuracy}))
        held_out = _by_hash(record.photos("val"))
        sidecar = with_promise(bundle, record, photos, limits, held_out, measured)
        bundle = Bundle(draft, sidecar.model_copy(update={"version": content_version(sidecar)}))
        bundle.write_sidecar()
    return replace(bundle, folder=out)


def _sample(run: Run, photos: Photos, most: int) -> Sample:
    record, size = run.record, run.network.sight.size
    held_out = _by_hash(record.photos("val"))[:most]
    count = max(len(held_out), min(_LEAST_IMAGES, most))
    entries = (held_out + _by_hash(record.photos("train")))[:count]
    return Sample(
        _pixels(run, photos, entries),
        [record.labels.index(entry.label) for entry in held_out],
        [entry.group for entry in held_out],
        [open_upright(photos.read(e), size, photos.levels) for e in entries[:CUT_OUT_IMAGES]],
    )


def _write_graphs(run: Run, photos: Photos, folder: Path, int8: bool) -> None:
    graph, chooser = Graph.of(run.network), run.network.chooser
    graph.write(folder / GRAPH)
    if int8 and ("openvino", "int8") in cpu_settings() and fits_one_file(graph.backbone):
        from protolens.export.quantise import CALIBRATION_INPUTS, quantised

        count = CALIBRATION_INPUTS // (chooser.windows.count + 1 if chooser else 1)
        inputs = _pixels(run, photos, _by_hash(run.record.photos("train"))[-count:])
        inputs += [*other_drawings(run.network.sight.size)]
        if chooser:
            inputs = [*chooser(torch.from_numpy(np.stack(inputs)))[1].flatten(0, 1).numpy()]
        replace(graph, backbone=quantised(graph.backbone, inputs)).write(folder / INT8_GRAPH)


def _calibration(record: RunRecord, reference: Outputs, truth: list[int]) -> Calibration:
    if record.held_out and record.held_out.folds > 1:
        return record.held_out.calibration
    validation = {name: values[: len(truth)] for name, values in reference.items()}
    return calibrate(HeldOut(record, validation, np.array(truth)))


def _cross_validated(record: RunRecord) -> list[Measurement]:
    if (figures := record.held_out) is None or figures.folds == 1:
        return []
    fields = figures.model_dump(include={"accuracy", "count", "interval"})
    place = {"precision": "float32", "engine": "torch", "cpu": cpu_name()}
    return [Measurement.model_validate(fields | place | {"split": "cross-validation"})]


def _pixels(run: Run, photos: Photos, entries: list[Entry]) -> list[Pixels]:
    return list(
        in_order(lambda entry: photos.decode(entry, run.network.sight.size).pixels, entries)
    )


def _by_hash(entries: list[Entry]) -> list[Entry]:
    """A shuffle that is the same on every machine."""
    return sorted(entries, key=lambda entry: entry.hash[::-1])
