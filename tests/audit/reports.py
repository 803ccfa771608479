"""Runs in the states that a report must show, made from the shared ones without training."""

import copy
import functools
import json
from dataclasses import replace

import torch

from protolens.audit.report import build_report
from protolens.schemas.run import RunRecord
from protolens.training.joining import joined
from protolens.training.revision.naming import rename
from protolens.training.runs import Run
from tests.browser import MARKUP

NAMES = ["001.Black_footed_Albatross", "009.Brewer_Blackbird", "House_Sparrow", f"Sparrow{MARKUP}"]


@functools.cache
def opened(folder):
    run = Run.open(folder)
    return run, run.store(run.photos())


def changed(run, **fields):
    return replace(run, record=run.record.model_copy(update=fields))


def mislabelled(run):
    """With awkward names, and every validation photo filed under the first class."""
    fields = run.record.model_dump_json()
    for label, name in zip(run.record.labels, NAMES, strict=False):
        fields = fields.replace(f'"{label}"', json.dumps(name))
    record = RunRecord.model_validate_json(fields)
    manifest = [
        each.model_copy(update={"label": record.labels[0]}) if each.split == "val" else each
        for each in record.manifest
    ]
    run = changed(replace(run, record=record), manifest=manifest)
    return rename(run, {record.prototypes[0].id: MARKUP})


def doubled(run):
    """An ensemble of the run and a copy that differs slightly."""
    twin = replace(run, network=copy.deepcopy(run.network))
    with torch.no_grad():
        twin.network.head.decision_parameters()[0].mul_(1.05)
    both = joined([run, twin], run.photos())
    return changed(both, recipe=run.record.recipe.model_copy(update={"members": 2}))


def written(run, folder):
    """The address of the run's report."""
    (file := folder / "report.html").write_text(build_report(run, run.photos(), MARKUP), "utf-8")
    return file.as_uri()
