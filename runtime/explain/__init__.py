"""From one image's graph outputs to its reply. Nothing here decides: the graph did."""

from typing import TYPE_CHECKING

import numpy as np

from protolens.runtime.engines import Outputs
from protolens.runtime.explain.kinds import reader_for, word
from protolens.runtime.explain.matches import Matches, prototype_refs
from protolens.runtime.explain.wording import describe
from protolens.schemas.errors import NotFoundError, UserError
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import ClosestCall, ImageSize, Likeness, ModelRef, Options, Reply
from protolens.schemas.sidecar import Calibration

if TYPE_CHECKING:
    from protolens.runtime.sentences import Narrator


class Explainer:
    def __init__(
        self,
        model: Reasoning,
        calibration: Calibration,
        ref: ModelRef,
        pictures: bool,
        narrator: Narrator | None = None,
    ) -> None:
        self._model, self._calibration, self._ref = model, calibration, ref
        self._narrator = narrator
        self._prototypes = prototype_refs(model, ref.name, pictures)
        self._reader = reader_for(model)
        self.review_rule = calibration.review_rule(ref.precision)

    def check(self, options: Options) -> None:
        if options.contrast is not None and options.contrast not in self._model.labels:
            raise NotFoundError(f"The model has no label {options.contrast!r} to contrast with.")
        if options.sentence and self._narrator is None:
            raise UserError(
                f"The model {self._ref.name} has no sentence generator. Add one with "
                "`protolens narrate RUN --captions FILE --out RUN2`, then export RUN2."
            )

    def check_prototype(self, prototype: int) -> None:
        if prototype not in self._prototypes:
            raise NotFoundError(f"The model {self._ref.name} has no prototype {prototype}.")

    def likenesses(self, similarities: np.ndarray, only: int | None = None) -> list[Likeness]:
        """For one picture's `similarities` [P], the closest first."""
        wanted = self._prototypes.values() if only is None else [self._prototypes[only]]
        found = (Likeness(prototype=ref, similarity=similarities[at]) for at, ref in wanted)
        return sorted(found, key=lambda each: -each.similarity)

    def explain(self, outputs: Outputs, width: int, height: int, options: Options) -> Reply:
        """`outputs` has no batch axis, and holds `maps` and `features` if the options need them."""
        self.check(options)
        size = ImageSize(width=width, height=height)
        matches = Matches(self._model, outputs, self._prototypes, size, options.heatmaps)
        reading = self._reader.read(outputs, matches, self._calibration, options)
        familiar = bool(outputs["familiarity"] >= self._calibration.familiar_above)
        caution = "" if familiar else "The image is unlike the training photos, but at best: "
        label = self._model.labels[outputs["label"]]
        reply = Reply(
            model=self._ref,
            label=label,
            probability=reading.probability,
            familiar=familiar,
            review=self.review_rule.asks(label, reading.probability, familiar),
            alternatives=reading.alternatives,
            image=size,
            looked_at=matches.looked_at,
            summary=caution + reading.summary,
            explanation=reading.explanation,
            contrast=reading.contrast,
        )
        if options.sentence and self._narrator:
            reply.sentence, reply.phrases = self._narrator.tell(outputs, reply)
        if label == self._model.normal:
            calls = self._reader.closest_calls(outputs, matches)
            reply.closest_calls = sorted(calls, key=lambda call: call.shortfall)
            reply.summary = caution + _nothing_found(label, reply.closest_calls)
        if options.wording:
            reply.wording = word(reply)
        return reply


def _nothing_found(label: str, calls: list[ClosestCall]) -> str:
    nearest = (
        f" The closest call was {call.label}: a part that is somewhat like "
        f"{describe(call.match.prototype)}, which fell short by {call.shortfall:.2g}."
        for call in calls
    )
    return f"{label}, because nothing was found in the parts that were seen.{next(nearest, '')}"
