"""The one rule that turns a cell into a box."""

from protolens.schemas.reasoning import Box, Grid


def cell_box(cell: int, grid: Grid, width: int, height: int) -> Box:
    """The window of cells averaged at `cell`, cut at the border and rounded outward to pixels."""
    row, column = divmod(cell, grid.side)
    reach, side = grid.window // 2, grid.side
    return (
        max(column - reach, 0) * width // side,
        max(row - reach, 0) * height // side,
        -(-min(column + reach + 1, side) * width // side),
        -(-min(row + reach + 1, side) * height // side),
    )
