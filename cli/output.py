"""Results go to standard output, and everything else to standard error."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from protolens.notes import note, printable

if TYPE_CHECKING:
    from protolens.schemas.run import RunRecord
    from protolens.schemas.sidecar import Measurement

__all__ = ["note", "percent", "print_measurements", "print_stages", "print_table", "printable"]


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is aligned left, the others right. A column without values is left out."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for first, *others in zip(*columns, strict=True):
        aligned = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *aligned]).rstrip())


def print_stages(record: RunRecord) -> None:
    print(f"{record.kind}, on {len(record.photos('val'))} validation photos, measured in torch:")
    rows = [
        (
            each.stage,
            percent(each.accuracy),
            each.prototypes,
            percent(each.fidelity),
            f"{each.path_length:.1f}" if each.path_length else "",
        )
        for each in record.stages
    ]
    probe = ("black-box probe", percent(record.probe_accuracy), "", "", "")
    print_table(("stage", "accuracy", "prototypes", "fidelity", "path length"), [*rows, probe])
    print(printable(f"Never predicted: {', '.join(record.never_predicted) or 'none'}"))
    if (figures := record.held_out) is None:
        return
    from protolens.runtime.intervals import describe_accuracy

    how = (
        f"Cross-validated in {figures.folds} folds" if figures.folds > 1 else "Validation accuracy"
    )
    print(f"{how}: {describe_accuracy(figures.accuracy, figures.count, figures.interval)}.")
    if regions := record.regions:
        cost = 100 * (figures.probe_accuracy - figures.accuracy)
        print(
            f"It looks at up to {regions.count} regions, each {regions.side:.0%} as wide and as "
            f"high as the photo and seen at {regions.size} px, and at the whole of "
            f"{figures.widened:.0%} of the photos: {figures.looks:.1f} looks on average. That "
            f"{'costs' if cost >= 0 else 'gains'} {abs(cost):.1f} points against the black-box "
            f"probe on whole photos ({percent(figures.probe_accuracy)})."
        )


def print_measurements(measurements: list[Measurement]) -> None:
    from protolens.runtime.intervals import describe_accuracy

    rows = []
    for each in measurements:
        kept = each.agreement
        shares = (
            (kept.labels, kept.confident_labels, kept.boxes, kept.cut_outs) if kept else (None,) * 4
        )
        if each.engine != "torch":
            rows.append((each.precision, *map(percent, shares), "yes" if each.passed else "no"))
        if each.accuracy is not None:
            accuracy = describe_accuracy(each.accuracy, each.count, each.interval)
            print(f"Accuracy in {each.precision}: {accuracy}, measured on: {each.split}.")
    print_table(
        ("precision", "labels kept", "confident kept", "boxes kept", "cut-outs kept", "usable"),
        rows,
    )
