"""Files, DataFrames and nested lists as rows of levels with counts and weights, and rows as tallies."""

import contextlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cfinv import columns
from cfinv.errors import CfinvError
from cfinv.io.tables import TableLike, read_table
from cfinv.levels import Levels
from estimators.partial_id.data.contingency import Tally, exact

Data: TypeAlias = TableLike | ArrayLike

_COUNT_NAMES = ("count", "counts", "n", "freq", "frequency")
_TOTAL_NAMES = ("total", "totals", "subtotal", "grand total", "sum")
_LARGEST_AMOUNT = 1e15
_FEW_LEVELS = 8
_LARGEST_GRID = 1000


@dataclass(frozen=True)
class Rows:
    """Row i stands for ``counts[i]`` units, each with the same levels and weight."""

    levels: dict[str, Levels]
    counts: NDArray[Any]
    weights: NDArray[np.float64] | None = None
    has_count_column: bool = False

    @property
    def are_counts(self) -> bool:
        """Otherwise the table holds shares, which carry no sample size."""
        return not (self.counts % 1).any()

    def tally(self, codes: Sequence[NDArray[np.int64] | int], shape: tuple[int, ...]) -> Tally:
        """Add up the rows by their ``codes`` along [stratum, arm, x, y]."""
        cell = np.ravel_multi_index(tuple(codes), shape)
        counts, weights = self.counts.astype(float), 1.0 if self.weights is None else self.weights
        units, sums, squares = (
            np.bincount(cell, counts * weights**power, math.prod(shape)).astype(float) for power in range(3)
        )
        if self.counts.dtype == object:
            totals = np.zeros(len(units), object)
            np.add.at(totals, cell, self.counts)
        else:
            totals = np.array([int(x) if x.is_integer() else exact(x) for x in sums.tolist()], object)
        heaviest = np.full(shape[-1], np.max(weights * (counts > 0)))
        return Tally(totals.reshape(shape), units.reshape(shape), squares.reshape(shape), heaviest)


def is_table(data: Data) -> bool:
    """Whether ``data`` has named columns, as opposed to being an array of counts."""
    return isinstance(data, str | os.PathLike | pd.DataFrame)


def read_rows(data: Data, names: Sequence[str], count: str | None, weight: str | None) -> Rows:
    """The rows of ``data``. An array of counts has one axis for each of ``names``."""
    if is_table(data):
        rows = _from_frame(read_table(data, expected=names), names, count, weight)
    else:
        rows = _from_array(data, names)
    if not (rows.counts if rows.weights is None else rows.counts * rows.weights).any():
        raise CfinvError("there are no units")
    return rows


def _from_frame(frame: pd.DataFrame, names: Sequence[str], count: str | None, weight: str | None) -> Rows:
    found = {name: columns.levels(frame, name) for name in names}
    weights = _amounts(frame, weight) if weight and columns.has(frame.columns, weight) else None
    if count and (columns.has(frame.columns, count) or not _repeats(frame)):
        return Rows(found, _counts(frame, count, found), weights, has_count_column=True)
    cells = pd.DataFrame({name: levels.codes for name, levels in found.items()})
    grid = math.prod(len(levels.names) for levels in found.values())
    is_one_row_a_cell = grid / 2 < len(frame) <= grid and not cells.duplicated().any()
    for name in frame.columns:
        if not columns.has([*names, weight], name) and _seems_to_count(frame, name, is_one_row_a_cell):
            raise CfinvError(
                f"each row would be taken as one unit, but the column {name!r} seems to count units; "
                f"pass --count {name}, or remove that column"
            )
    return Rows(found, np.ones(len(frame)), weights)


def _seems_to_count(frame: pd.DataFrame, name: str, is_one_row_a_cell: bool) -> bool:
    """Forgetting --count would give a wrong answer that looks right."""
    if columns.has(_COUNT_NAMES, name):
        return columns.fold(name) in ("count", "counts") or not _repeats(frame.drop(columns=name))
    if is_one_row_a_cell or _is_full_grid(frame.drop(columns=name)):
        with contextlib.suppress(CfinvError):
            is_index = (np.diff(np.sort(columns.numbers(frame, name))) == 1).all()
            return not is_index
    return False


def _is_full_grid(frame: pd.DataFrame) -> bool:
    """Whether each combination of the columns' values has exactly one row."""
    if len(frame) > _LARGEST_GRID:
        return False
    cells = frame.astype(str)
    return math.prod(cells.nunique().tolist()) == len(cells) and not cells.duplicated().any()


def _repeats(frame: pd.DataFrame) -> bool:
    """Whether two rows agree but for identifiers, as rows of units do and rows of counts do not."""
    cells = frame.head(100_000).astype(str)
    return bool(cells.loc[:, cells.nunique() < len(cells)].duplicated().any())


def _counts(frame: pd.DataFrame, name: str, found: dict[str, Levels]) -> NDArray[np.float64]:
    for levels in found.values():
        totals = [code for code, level in enumerate(levels.names) if columns.has(_TOTAL_NAMES, level)]
        if totals:
            is_total = np.isin(levels.codes, totals)
            raise columns.cell_error(frame, levels.column, is_total, "totals would count units twice")
    counts = _amounts(frame, name)
    total = counts.sum()
    are_percentages = counts.max() <= 100 and total > 50 and abs(math.remainder(total, 100)) < 0.5
    if (counts % 1).any() and not (counts.max() <= 1 or are_percentages):
        problem = "whole counts without thousands points, or shares, are needed; weights go in --weight"
        raise columns.cell_error(frame, name, counts % 1 > 0, problem)
    return counts


def _amounts(frame: pd.DataFrame, name: str) -> NDArray[np.float64]:
    values = columns.numbers(frame, name)
    if (is_wrong := (values < 0) | (values > _LARGEST_AMOUNT)).any():
        raise columns.cell_error(frame, name, is_wrong, f"a number from 0 to {_LARGEST_AMOUNT:g} is needed")
    return values


def _from_array(data: Data, names: Sequence[str]) -> Rows:
    cells = np.array(data, dtype=object)
    if cells.ndim != len(names):
        raise CfinvError(
            f"nested lists must be a full table indexed {''.join(f'[{name}]' for name in names)}; "
            "a further axis needs instrument=, covariates=, adjust= or by="
        )
    for cell in cells.flat:
        if not (isinstance(cell, Real) and not cell < 0 and cell <= _LARGEST_AMOUNT):
            raise CfinvError(f"{cell!r:.60} is not a count or a share")
    found = {
        name: Levels(name, codes.ravel(), tuple(map(str, range(size))))
        for name, codes, size in zip(names, np.indices(cells.shape), cells.shape, strict=True)
    }
    return Rows(found, np.array(list(map(exact, cells.flat)), object))


def shared_levels(found: Sequence[Levels], last: object = None) -> list[Levels]:
    """One column of several tables, recoded to one list of levels. Of two levels, ``last`` comes second.

    A yes/no column has both levels even where only one occurs.
    """
    spelled = [name for levels in found for name in levels.names]

    def merged(names: list[str]) -> Levels:
        return columns.levels(pd.DataFrame({found[0].column: names}), found[0].column)

    shared = merged(spelled)
    if len(shared.names) == 1 and len((completed := merged([*spelled, "0", "1"])).names) == 2:
        shared = completed
    # Where each table has a level of its own, one level is likely spelled or coded in two ways.
    each_has_its_own = len(shared.names) > max(2, *(len(levels.names) for levels in found))
    are_few_names = shared.numbers is None and len(shared.names) <= _FEW_LEVELS
    if each_has_its_own and (are_few_names or len(spelled) - len(shared.names) < 2):
        first, second = (", ".join(levels.names[:10]) for levels in found)
        raise CfinvError(
            f"the tables differ in the levels of {shared.column!r}: one has {first}, the other {second}; "
            "spell them alike, or add rows with a count of 0"
        )
    if last is not None and len(shared.names) == 2 and shared.code(last) == 0:
        shared = Levels(shared.column, 1 - shared.codes, shared.names[::-1])
    recodings = np.split(shared.codes, np.cumsum([len(levels.names) for levels in found]))
    return [replace(shared, codes=new[levels.codes]) for levels, new in zip(found, recodings, strict=False)]
