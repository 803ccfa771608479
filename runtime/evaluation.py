"""Scoring a bundle through the same calls that answer a request."""

import hashlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from protolens.runtime.bundle import fingerprint
from protolens.runtime.images import read_file
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.runtime.scoring import score
from protolens.schemas.errors import UserError
from protolens.schemas.evaluation import Evaluation
from protolens.schemas.reply import ModelRef, Options

_TRAINED_ON = "trained on, or a copy"


class _Answer(NamedTuple):
    key: str
    truth: str
    label: str
    probability: float
    familiar: bool


def evaluate(
    model: Model, photos: list[tuple[Path, str]], split: str, warn: Callable[[str], None]
) -> Evaluation:
    """Each distinct photo counts once. A label that the model lacks counts as an error."""
    if unknown := sorted({label for _, label in photos} - set(model.info.labels)):
        if not any(label in model.info.labels for _, label in photos):
            raise UserError(
                f"No class here is one of the model's: here is {unknown[0]!r}, "
                f"and the model has {model.info.labels[0]!r}."
            )
        warn(f"The model lacks these classes, so they count as errors: {', '.join(unknown)}.")
    seen, options = model.bundle.seen(), Options(alternatives=0)

    def answer(photo: tuple[Path, str]) -> _Answer | str:
        path, truth = photo
        try:
            data = read_file(path)
            if (key := fingerprint(hashlib.sha256(data).hexdigest())) in seen:
                return _TRAINED_ON
            reply = model.predict(data, options)
        except UserError as error:
            warn(f"Skipped {path}. {error}")
            return "unreadable"
        return _Answer(key, truth, reply.label, reply.probability, reply.familiar)

    results = list(in_order(answer, photos, "Evaluating", model.threads))
    left_out = Counter(result for result in results if isinstance(result, str))
    answers = {result[:2]: result for result in results if isinstance(result, _Answer)}
    left_out["duplicates"] = len(results) - left_out.total() - len(answers)
    if not answers:
        causes = ", ".join(f"{count} {reason}" for reason, count in (+left_out).items())
        raise UserError(f"No photo is left to score: {causes}.")
    _, truth, labels, probabilities, familiar = zip(*answers.values(), strict=True)
    return Evaluation(
        **dict(score(truth, labels, probabilities)),
        model=ModelRef(**dict(model.info)),
        engine=model.engine.name,
        precision=model.engine.precision,
        split=split,
        familiar=sum(familiar) / len(familiar),
        left_out=+left_out,
    )
