"""Scoring a bundle through the same calls that answer a request."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from protolens.runtime.images import read_file
from protolens.runtime.intervals import accuracy_interval
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.runtime.rows import reply_header, reply_row
from protolens.runtime.scoring import score
from protolens.runtime.tables import write_table
from protolens.runtime.trades import review_figures
from protolens.schemas.errors import UserError
from protolens.schemas.evaluation import Evaluation
from protolens.schemas.reply import ModelRef, Options, Reply
from protolens.schemas.review import Answer
from protolens.schemas.run import Entry


@dataclass(frozen=True)
class Exam:
    """Labelled photos that are new to a model."""

    root: Path
    photos: list[Entry]
    split: str
    left_out: dict[str, int]


def check_classes(model: Model, labels: set[str], warn: Callable[[str], None]) -> None:
    if unknown := sorted(labels - set(model.info.labels)):
        if len(unknown) == len(labels):
            raise UserError(
                f"No class here is one of the model's: here is {unknown[0]!r}, "
                f"and the model has {model.info.labels[0]!r}."
            )
        warn(
            f"The model {model.info.name} lacks these classes, so they count as errors: "
            f"{', '.join(unknown)}."
        )


def score_photos(model: Model, exam: Exam, rows: Path | None = None) -> Evaluation:
    """A label that the model lacks counts as an error. `rows` gets a row for each photo."""
    options = Options(alternatives=1)

    def answer(photo: Entry) -> tuple[Answer, list[object]]:
        reply = model.predict(read_file(exam.root / photo.path), options)
        row = [photo.path, photo.label, reply.label == photo.label, *reply_row(reply, 1)]
        return as_answer(photo, reply), row

    answers, cells = zip(*in_order(answer, exam.photos, "Evaluating", model.threads), strict=True)
    if rows is not None:
        write_table(rows, ["file", "truth", "right", *reply_header(1)], cells)
    return evaluation_of(model, exam, list(answers))


def as_answer(photo: Entry, reply: Reply) -> Answer:
    fields = {"label": reply.label, "probability": reply.probability, "familiar": reply.familiar}
    return Answer.model_validate(fields | {"truth": photo.label, "group": photo.group})


def evaluation_of(model: Model, exam: Exam, answers: list[Answer]) -> Evaluation:
    truth, labels = [each.truth for each in answers], [each.label for each in answers]
    right = [each.label == each.truth for each in answers]
    promise = model.sidecar.calibration.promise
    return Evaluation(
        **dict(score(truth, labels, [each.probability for each in answers])),
        interval=accuracy_interval(right, [each.group for each in answers]),
        model=ModelRef(**dict(model.info)),
        engine=model.engine.name,
        precision=model.engine.precision,
        split=exam.split,
        familiar=sum(each.familiar for each in answers) / len(answers),
        left_out=exam.left_out,
        review=review_figures(
            answers, model.explainer.review_rule, promise.max_miss if promise else ()
        ),
        promise=promise,
    )
