"""Scoring a bundle through the same calls that answer a request."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from protolens.runtime.images import read_file
from protolens.runtime.intervals import accuracy_interval
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.runtime.scoring import score
from protolens.schemas.errors import UserError
from protolens.schemas.evaluation import Evaluation
from protolens.schemas.reply import ModelRef, Options
from protolens.schemas.run import Entry


def check_classes(model: Model, labels: set[str], warn: Callable[[str], None]) -> None:
    if unknown := sorted(labels - set(model.info.labels)):
        if len(unknown) == len(labels):
            raise UserError(
                f"No class here is one of the model's: here is {unknown[0]!r}, "
                f"and the model has {model.info.labels[0]!r}."
            )
        warn(f"The model lacks these classes, so they count as errors: {', '.join(unknown)}.")


def score_photos(
    model: Model, root: Path, photos: Sequence[Entry], split: str, left_out: Mapping[str, int]
) -> Evaluation:
    """A label that the model lacks counts as an error."""
    options = Options(alternatives=0)

    def answer(photo: Entry) -> tuple[str, float, bool]:
        reply = model.predict(read_file(root / photo.path), options)
        return reply.label, reply.probability, reply.familiar

    answers = in_order(answer, photos, "Evaluating", model.threads)
    labels, probabilities, familiar = zip(*answers, strict=True)
    right = [photo.label == label for photo, label in zip(photos, labels, strict=True)]
    return Evaluation(
        **dict(score([photo.label for photo in photos], labels, probabilities)),
        interval=accuracy_interval(right, [photo.group for photo in photos]),
        model=ModelRef(**dict(model.info)),
        engine=model.engine.name,
        precision=model.engine.precision,
        split=split,
        familiar=sum(familiar) / len(familiar),
        left_out=dict(left_out),
    )
