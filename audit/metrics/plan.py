"""How much `audit score` does, where the user does not say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from protolens.audit.methods import METHODS, refusal
from protolens.audit.metrics.measures import curve_steps
from protolens.audit.subject import Subject
from protolens.schemas.audit import Budget

PHOTOS_PER_CLASS = 30
# Floating-point operations, if every pass took every look. Counting them, and not seconds, makes
# the same command do the same work on every CPU.
_CPU_ALLOWANCE = 8e13
_GRADIENT_COST = 2.5
# For one photo: the looks before and after each change of the alignment tests.
_ALIGNMENT_PASSES = 8


@dataclass(frozen=True)
class Plan:
    photos: int
    rechecks: int
    classes: int
    effort: float

    def passes(self, names: Sequence[str]) -> Budget:
        """At most, if no helper network is cached."""
        rechecks = min(self.rechecks, self.photos)
        each_photo = 2 * (curve_steps(self.effort) - 1) * len(names) + _ALIGNMENT_PASSES
        forward, gradient = each_photo * self.photos + 2 * PHOTOS_PER_CLASS * self.classes, 0
        for method in (METHODS[name] for name in names):
            for budget, times in (
                (method.budget(self.effort), self.photos + 2 * rechecks),
                (method.training(self.effort), 2 if rechecks else 1),
            ):
                forward += times * budget.forward
                gradient += times * budget.gradient
        return Budget(forward=forward, gradient=gradient)


# From the most thorough to the quickest.
PLANS = (
    Plan(photos=20, rechecks=5, classes=20, effort=1),
    Plan(photos=20, rechecks=5, classes=20, effort=0.5),
    Plan(photos=20, rechecks=3, classes=10, effort=0.25),
    Plan(photos=12, rechecks=2, classes=6, effort=0.15),
    Plan(photos=10, rechecks=2, classes=4, effort=0.1),
    Plan(photos=8, rechecks=2, classes=3, effort=0.05),
    Plan(photos=8, rechecks=0, classes=3, effort=0.05),
    Plan(photos=6, rechecks=0, classes=2, effort=0.05),
)


def contestants(subject: Subject, names: Sequence[str]) -> list[str]:
    wanted = dict.fromkeys(("prototype", "random", *names))
    return [name for name in wanted if not refusal(name, subject)]


def choose_plan(subject: Subject, names: Sequence[str], **given: float | None) -> Plan:
    """What is `given`, and the rest from the first plan that two CPU cores do in ten minutes."""
    fixed = {name: value for name, value in given.items() if value is not None}
    plans = [replace(plan, **fixed) for plan in PLANS]  # type: ignore[arg-type]
    if subject.device.type != "cpu":
        return plans[0]
    names = contestants(subject, names)

    def fits(plan: Plan) -> bool:
        passes = plan.passes(names)
        cost = passes.forward + _GRADIENT_COST * passes.gradient
        return cost * subject.operations <= _CPU_ALLOWANCE

    return next(filter(fits, plans), plans[-1])
