"""What delimited text and spreadsheets share: finding the header, and ignoring empty rows."""

from collections.abc import Sequence
from statistics import median_high

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfinv.levels import fold

SAMPLE_ROWS = 200


def reach(row: Sequence[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def header_position(rows: Sequence[Sequence[str]], expected: Sequence[str] = ()) -> int:
    """The first row with all the ``expected`` names, or else the one that the table's shape points to."""
    rows = rows[:SAMPLE_ROWS]
    by_shape, names = _header_by_shape(rows), set(map(fold, expected))
    if names <= set(map(fold, rows[by_shape])):
        return by_shape
    for position, row in enumerate(rows):
        # A lone name further down may be a cell's value, unless an empty row sets it off from a title.
        may_be_header = len(names) > 1 or position < by_shape or not reach(rows[position - 1])
        if may_be_header and names <= set(map(fold, row)):
            return position
    return by_shape


def _header_by_shape(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is as wide as a typical one, since titles and notes above it are narrower.

    If its values recur below, it is data, and the header is the row above with its last cells empty.
    """
    reaches = list(map(reach, rows))
    typical = median_high([width for width in reaches if width] or [0])
    first = next(position for position, width in enumerate(reaches) if width >= typical)
    values = {(at, cell) for at, cell in enumerate(rows[first]) if cell.strip()}
    is_below_names = first > 0 and sum(bool(cell.strip()) for cell in rows[first - 1]) > 1
    is_data = is_below_names and any(not values.isdisjoint(enumerate(row)) for row in rows[first + 1 :])
    return first - is_data


def to_frame(cells: pa.Table, header: Sequence[str]) -> pd.DataFrame:
    """A table of strings as a DataFrame, without the rows in which every cell is empty."""
    if len(header) > 1 and _rows_like(cells, header) is not None:
        raise ValueError("the header appears again among the rows; keep only the first")
    if (is_empty := _rows_like(cells, [""] * len(header))) is not None:
        cells = cells.filter(pc.invert(is_empty))
    names = [cell.strip() or f"column {position}" for position, cell in enumerate(header, 1)]
    return cells.to_pandas().set_axis(names, axis="columns")


def _rows_like(cells: pa.Table, row: Sequence[str]) -> pa.ChunkedArray | None:
    """Which rows equal ``row`` but for spaces, or None if none does."""
    matches = pa.scalar(True)
    for column, cell in zip(cells.columns, row, strict=True):
        matches = pc.and_(matches, pc.equal(pc.utf8_trim_whitespace(column), cell.strip()))
        if not pc.any(matches).as_py():
            return None
    return matches


def from_rows(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    """Rows of ``width`` strings as a table."""
    return pa.table({str(at): pa.array([row[at] for row in rows], pa.string()) for at in range(width)})
