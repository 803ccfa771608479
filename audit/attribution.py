"""`audit attribute`: one image's maps, as arrays and as pictures."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from protolens.audit.methods import METHODS, attribute, prepare
from protolens.audit.methods.base import Job
from protolens.audit.overlays import contact_sheet, overlay, resample
from protolens.audit.subject import Subject, Target, as_image
from protolens.audit.targets import describe
from protolens.runtime.images import Encoded, read_file, resize
from protolens.runtime.storage import whole_file
from protolens.schemas.audit import Attributions, MapRecord, Settings
from protolens.schemas.errors import UserError

SHEET = "all"


def output_files(names: Sequence[str], out: Path) -> list[Path]:
    stem = names[0] if len(names) == 1 else SHEET
    maps = (f"{name}{suffix}" for name in names for suffix in (".npy", ".png"))
    return [out / name for name in dict.fromkeys([*maps, f"{stem}.png", f"{stem}.json"])]


def check_writable(names: Sequence[str], out: Path, overwrite: bool) -> None:
    """Maps of several methods may share a folder, so it is each file that is protected."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, and --out is a folder.")
    for file in output_files(names, out):
        if file.exists() and not overwrite:
            raise UserError(f"{file} exists. Choose another --out, or add --overwrite.")


def write_attributions(
    subject: Subject,
    file: Path,
    names: Sequence[str],
    target: Target | None,
    settings: Settings,
    out: Path,
) -> Attributions:
    """Among several methods, one that refuses is recorded. A single one raises."""
    try:
        picture, size = Encoded(read_file(file), subject.size, subject.record.levels).upright()
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    image = as_image(resize(picture, subject.size)).to(subject.device)
    predicted = subject.predict(image)
    job = Job(subject, image, target or Target("class", predicted), predicted, settings)
    maps, records, refused = {}, [], {}
    subject.expect(sum(METHODS[name].budget(settings.effort).forward for name in names))
    for name in names:
        try:
            prepare(name, job)
            subject.calls.clear()
            start, result = time.perf_counter(), attribute(name, job)
        except UserError as error:
            if len(names) == 1:
                raise
            refused[name] = str(error)
            continue
        maps[name] = result.map.numpy()
        records.append(
            MapRecord(
                method=name,
                additive=METHODS[name].additive,
                passes=subject.passes(),
                seconds=time.perf_counter() - start,
                findings=result.findings,
                caution=result.caution,
            )
        )
    record = Attributions(
        width=size[0],
        height=size[1],
        predicted=subject.record.labels[predicted],
        target=describe(subject, job.target),
        score=float(subject.read_score(subject.features(image, exact=True), job.target)),
        settings=settings,
        precision=subject.precision_name,
        maps=records,
        refused=refused,
    )
    full = picture.resize(size)
    for name, values in maps.items():
        with whole_file(out / f"{name}.npy") as array, whole_file(out / f"{name}.png") as drawn:
            np.save(array, resample(values, *size, keep_sum=METHODS[name].additive))
            overlay(full, values).save(drawn, compress_level=1)
    *_, sheet, summary = output_files(names, out)
    if len(names) > 1:
        with whole_file(sheet) as draft:
            contact_sheet(picture, maps).save(draft)
    with whole_file(summary) as draft:
        draft.write_text(record.model_dump_json(indent=1), encoding="utf-8")
    return record
