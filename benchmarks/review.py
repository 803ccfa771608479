"""Export a run with a promise, and see whether it holds on test photos in each precision.

    python -m benchmarks.review RUN DATA --out BUNDLE [--max-error 0.05]

The limits are fitted on the run's held-out photos. DATA's test split only measures them.
"""

import argparse
from pathlib import Path

import protolens
from protolens.cli.output import percent, print_table
from protolens.runtime.review import describe_rule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-error", type=float, default=0.05)
    args = parser.parse_args()
    bundle = protolens.export(
        args.run, out=args.out, data=args.data, max_error=args.max_error, overwrite=True
    )
    calibration, rows = bundle.sidecar.calibration, []
    assert calibration.promise is not None
    print(*describe_rule(calibration), sep="\n")
    for precision in calibration.promise.rules:
        result = protolens.evaluate(protolens.load(bundle, precision=precision), args.data)
        review = result.review
        shares = map(percent, (result.accuracy, review.reviewed, review.error))
        held = "yes" if (review.error or 0) <= args.max_error else "no"
        rows.append((precision, result.split, result.count, f"{review.below:.3f}", *shares, held))
    print_table(
        ("precision", "split", "photos", "limit", "accuracy", "reviewed", "errors left", "held"),
        rows,
    )


if __name__ == "__main__":
    main()
