"""Giving a bundle its promise, for each precision that it may be served in."""

import logging
from collections.abc import Sequence

from protolens.data.photos import Photos
from protolens.export.precision import Measured
from protolens.export.promise import CONFIDENCE, UnsupportedError, fit_rule
from protolens.runtime.bundle import Bundle
from protolens.runtime.calibration import answers_of
from protolens.runtime.engines import Engine
from protolens.runtime.engines.choice import open_engine
from protolens.runtime.host import usable_cpus
from protolens.runtime.parallel import in_order
from protolens.schemas.errors import UserError
from protolens.schemas.review import Answer, FittedRule, Limits
from protolens.schemas.run import Entry, RunRecord
from protolens.schemas.sidecar import Precision, Promise, Sidecar


def check_limits(record: RunRecord, limits: Limits) -> None:
    """Refuse what training's own answers cannot support, before the slow part of an export."""
    if unknown := sorted(limits.max_miss.keys() - set(record.labels)):
        some = ", ".join(record.labels[:10]) + ", ..." * (len(record.labels) > 10)
        raise UserError(f"--max-miss names {unknown[0]!r}, and the model's labels are: {some}.")
    if limits and record.held_out and record.held_out.answers:
        fit_rule(record.held_out.answers, limits)


def fold_answers(record: RunRecord) -> list[Answer]:
    """Empty unless the run was cross-validated. The folds' models ran only in float32."""
    return record.held_out.answers if record.held_out and record.held_out.folds > 1 else []


def with_promise(
    bundle: Bundle,
    record: RunRecord,
    photos: Photos,
    limits: Limits,
    held_out: Sequence[Entry],
    measured: Sequence[Measured],
) -> Sidecar:
    """The measured bundle's sidecar. A precision that cannot keep the promise is not usable.

    The measurements began with the first of `held_out`, which are all the validation photos.
    """
    sidecar = bundle.sidecar
    if not limits:
        return sidecar
    rules: dict[Precision, FittedRule] = {}
    if answers := fold_answers(record):
        rules["float32"] = fit_rule(answers, limits)
    else:
        for each, outputs in measured:
            if each.engine == "torch" or not each.passed:
                continue
            answers = answers_of(sidecar, sidecar.calibration, outputs, held_out[: each.count])
            if rest := held_out[each.count :]:
                engine = open_engine(bundle, (each.engine, each.precision), usable_cpus())
                answers += _answers(sidecar, engine, photos, rest)
            try:
                rules[each.precision] = fit_rule(answers, limits)
            except UnsupportedError as error:
                if each.precision == "float32":
                    raise
                logging.getLogger("protolens").warning("Not using %s. %s", each.precision, error)
    promise = Promise(
        **dict(limits),
        confidence=CONFIDENCE,
        count=len(answers),
        split="cross-validation" if fold_answers(record) else "val",
        rules=rules,
    )
    calibration = sidecar.calibration.model_copy(update={"promise": promise})
    return sidecar.model_copy(update={"calibration": calibration}).keeping_its_promise()


def _answers(
    sidecar: Sidecar, engine: Engine, photos: Photos, entries: Sequence[Entry]
) -> list[Answer]:
    """Every validation photo counts, so they are not held in memory as a measurement's are."""

    def answer(entry: Entry) -> Answer:
        outputs = engine.run(photos.decode(entry, sidecar.preprocessing.size).pixels[None])
        return answers_of(sidecar, sidecar.calibration, outputs, [entry])[0]

    return list(in_order(answer, entries, f"Fitting the review rule in {engine.precision}"))
