"""The one wording of when a bundle asks for review, and of what it promises."""

from protolens.schemas.evaluation import ReviewFigures
from protolens.schemas.sidecar import Calibration


def describe_rule(calibration: Calibration) -> list[str]:
    if (promise := calibration.promise) is None:
        below = calibration.review_rule(None).below
        return [
            f"An answer needs review if its photo is unfamiliar or its probability is under "
            f"{below:g}. That promises no error rate: `export --max-error` does."
        ]
    claims = [
        f"at most {100 * share:g}% of other classes' photos pass as {label} without review"
        for label, share in promise.max_miss.items()
    ]
    if promise.max_error is not None:
        claims.insert(0, f"at most {100 * promise.max_error:g}% of unreviewed answers are wrong")
    photos = "validation" if promise.split == "val" else "cross-validated"
    shares = (f"{rule.reviewed:.1%} in {precision}" for precision, rule in promise.rules.items())
    return [
        *(f"With {promise.confidence:.0%} confidence, {claim}." for claim in claims),
        f"That holds for photos like the {promise.count:,} {photos} ones. Of those, it sends to "
        f"review {', and '.join(shares)}. No other precision is served.",
    ]


def describe_review(figures: ReviewFigures) -> str:
    if figures.error is None or figures.interval is None:
        return "Every answer needs review."
    low, high = figures.interval
    return (
        f"{figures.reviewed:.1%} of the answers need review. Of the others, {figures.error:.1%} "
        f"are wrong (95% interval {low:.1%} to {high:.1%})."
    )
