"""Writing a bundle, whole and checked, or not at all."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from protolens.data.photos import Photos
from protolens.export.graph import write_graph
from protolens.export.narrator import write_narrator
from protolens.export.parity import PARITY_IMAGES, check_against_torch, check_sources
from protolens.export.pictures import probe_images, write_patches
from protolens.export.precision import MOST_IMAGES, Sample, measure, run_all
from protolens.runtime.bundle import (
    GRAPH,
    INT8_GRAPH,
    PROBES,
    SEEN,
    SIDECAR,
    Bundle,
    content_version,
    fingerprint,
)
from protolens.runtime.calibration import calibrate
from protolens.runtime.engines.choice import cpu_settings
from protolens.runtime.engines.onnx_runtime import OnnxRuntimeEngine
from protolens.runtime.parallel import in_order
from protolens.runtime.probes import write_probes
from protolens.runtime.storage import file_hash, whole_folder
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry, RunRecord
from protolens.schemas.sidecar import NAME_PATTERN, Preprocessing, Sidecar
from protolens.training.runs import Run

_SOURCES_CHECKED = 48


def export_run(
    run: Run,
    photos: Photos,
    out: Path,
    name: str,
    pictures: bool = True,
    int8: bool = True,
    overwrite: bool = False,
    most_images: int = MOST_IMAGES,
) -> Bundle:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError(
            f"{name!r} cannot name a model. Give a --name of letters, digits, spaces and . _ -"
        )
    record, size = run.record, run.network.backbone.size
    with whole_folder(out, SIDECAR, overwrite) as draft:
        held_out = _by_hash(record.photos("val"))[:most_images]
        training = _by_hash(record.photos("train"))

        def load(entries: list[Entry]) -> list[np.ndarray]:
            return list(in_order(lambda entry: photos.decode(entry, size).pixels, entries))

        pixels = load((held_out + training)[:most_images])
        sample = Sample(pixels, [record.labels.index(entry.label) for entry in held_out])

        write_graph(run.network, draft / GRAPH)
        engine = OnnxRuntimeEngine(draft / GRAPH)
        check_against_torch(run, engine, pixels[:PARITY_IMAGES])
        sources = {prototype.source for prototype in record.prototypes}
        checked = [entry for entry in training if entry.hash in sources][:_SOURCES_CHECKED]
        list(
            in_order(
                lambda each: check_sources(
                    run, engine, each.hash, photos.decode(each, size).pixels
                ),
                checked,
            )
        )

        write_narrator(run, engine, pixels[:PARITY_IMAGES], draft)
        write_probes(draft / PROBES, probe_images(size), engine)
        (draft / SEEN).write_text(json.dumps(_seen(record)))
        if pictures:
            write_patches(record, photos, draft)
        if int8 and ("openvino", "int8") in cpu_settings():
            from protolens.export.quantise import CALIBRATION_IMAGES, write_int8

            write_int8(draft / GRAPH, draft / INT8_GRAPH, load(training[-CALIBRATION_IMAGES:]))

        reference = run_all(engine, pixels)
        validation = {key: values[: len(held_out)] for key, values in reference.items()}
        files = (path for path in sorted(draft.rglob("*")) if path.is_file())
        sidecar = Sidecar(
            **record.reasoning_fields(),
            name=name,
            version="",
            backbone=record.recipe.backbone,
            preprocessing=Preprocessing(size=size),
            calibration=calibrate(record, validation, np.array(sample.truth)),
            files={path.relative_to(draft).as_posix(): file_hash(path) for path in files},
            accuracy=[],
        )
        measured = measure(Bundle(draft, sidecar), sample, reference)
        sidecar = sidecar.model_copy(
            update={"version": content_version(sidecar), "accuracy": measured}
        )
        bundle = Bundle(draft, sidecar)
        bundle.write_sidecar()
    return replace(bundle, folder=out)


def _by_hash(entries: list[Entry]) -> list[Entry]:
    """A shuffle that is the same on every machine."""
    return sorted(entries, key=lambda entry: entry.hash[::-1])


def _seen(record: RunRecord) -> list[str]:
    """Training photos, and copies of any photo. An exact copy of a held-out one stays unseen."""
    unseen = {entry.hash for split in ("val", "test") for entry in record.photos(split)}
    return sorted({fingerprint(each.hash) for each in record.manifest if each.hash not in unseen})
