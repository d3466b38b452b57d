"""What delimited text and spreadsheets share: finding the header, and ignoring empty rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfinv.errors import worded
from cfinv.levels import TRUTHS, fold

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_HEADER_FLAGS = [(False, "--no-header"), (True, "--header")]


def reach(row: Sequence[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


@dataclass(frozen=True)
class Header:
    """What is known of a file's header: names that it holds, and whether there is one, if the user said."""

    expected: Sequence[str] = ()
    is_present: bool | None = None

    def vouches_for(self, row: Sequence[str]) -> bool:
        """Whether the user said that ``row`` holds the names, outright or by asking for columns in it.

        A number, a phrase or a "yes" that is asked for may be a value from a file without a header.
        """
        names = set(map(fold, self.expected))
        are_names = all(name.isidentifier() and (len(name) == 1 or name not in TRUTHS) for name in names)
        return bool(self.is_present) or (len(names) > 1 and are_names and names <= set(map(fold, row)))

    def position(self, rows: Sequence[Sequence[str]]) -> int:
        """The first row with all the expected names, or else the one that the table's shape points to."""
        rows = rows[:SAMPLE_ROWS]
        if self.is_present is False:
            return next((position for position, row in enumerate(rows) if reach(row)), 0)
        by_shape, names = _header_by_shape(rows), set(map(fold, self.expected))
        if names <= set(map(fold, rows[by_shape])):
            return by_shape
        for position, row in enumerate(rows):
            # A lone name further down may be a cell's value, unless an empty row sets it off from a title.
            may_be_header = len(names) > 1 or position < by_shape or not reach(rows[position - 1])
            if may_be_header and names <= set(map(fold, row)):
                return position
        return by_shape

    def find(self, rows: Sequence[Sequence[str]]) -> tuple[Sequence[str], int]:
        """The names, and the number of rows above the data."""
        position = self.position(rows)
        names, below = rows[position], list(filter(reach, rows[position + 1 : SAMPLE_ROWS]))
        if self.is_present is False:
            return [""] * len(names), position
        if not below and len(rows) < SAMPLE_ROWS:
            raise ValueError("it has no rows of data")
        if not self.vouches_for(names) and is_data(names, [row for row in below if row != names]):
            no, yes = (worded(f"TableFile(path, header={said})", flag) for said, flag in _HEADER_FLAGS)
            raise ValueError(
                f"its first row, {', '.join(names)[:40]!r}, looks like data; give {no} to read it so, with "
                f"columns named 'column 1' and so on, or {yes} if it holds the names"
            )
        return names, position + 1


def is_data(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether ``row`` is like the rows below it: in most cells, or in a number that recurs in its column."""
    if list(row) == [str(position) for position in range(len(row))]:  # pandas names columns so
        return False
    alike, has_code = 0, False
    for at, cell in enumerate(map(str.strip, row)):
        cells = [other[at].strip() for other in below if len(other) > at and other[at].strip()] or [" "]
        if all(map(_NUMBER.fullmatch, cells)):
            if not _NUMBER.fullmatch(cell):
                return False
            has_code |= cells.count(cell) > 1
            alike += len(cell) <= max(map(len, cells))
        else:
            alike += cell in cells or min(cell.count(" "), median_high(c.count(" ") for c in cells)) >= 2
    return has_code or alike > len(row) / 2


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


def to_frame(cells: pa.Table, header: Sequence[str], known: Header) -> pd.DataFrame:
    """A table of strings as a DataFrame, without the rows in which every cell is empty.

    A column that repeats an earlier one, in name and in cells, is dropped.
    """
    if len(header) > 1 and any(header) and (repeats := _rows_like(cells, header)) is not None:
        # Under "treated, died", a row may say just that. Each name is then a value in other rows too.
        rest = cells.filter(pc.invert(repeats))
        are_values = all(_rows_like(rest.select([at]), [name]) is not None for at, name in enumerate(header))
        if not (are_values and known.vouches_for(header)):
            raise ValueError("the header appears again among the rows; keep only the first")
    if (is_empty := _rows_like(cells, [""] * len(header))) is not None:
        cells = cells.filter(pc.invert(is_empty))
    names = [cell.strip() or f"column {position}" for position, cell in enumerate(header, 1)]
    firsts = map(names.index, names)
    kept = [at for at, first in enumerate(firsts) if at == first or not cells[at].equals(cells[first])]
    return cells.select(kept).to_pandas().set_axis([names[at] for at in kept], axis="columns")


def _rows_like(cells: pa.Table, row: Sequence[str]) -> pa.ChunkedArray | None:
    """Which rows equal ``row`` but for spaces, or None if none does."""
    matches = pa.scalar(True)
    # The smallest column costs least, and usually settles it.
    for column, cell in sorted(zip(cells.columns, row, strict=True), key=lambda pair: pair[0].nbytes):
        matches = pc.and_(matches, pc.equal(pc.utf8_trim_whitespace(column), cell.strip()))
        if not pc.any(matches).as_py():
            return None
    return matches


def from_rows(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    """Rows of ``width`` strings as a table."""
    return pa.table({str(at): pa.array([row[at] for row in rows], pa.string()) for at in range(width)})
