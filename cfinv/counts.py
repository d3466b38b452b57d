"""Counts and weights of a table's rows, which mean the same in every command.

A row with a count stands for that many units. A weight is a survey weight, which adds no units.
"""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, option, worded
from cfinv.levels import fold

LARGEST_AMOUNT = 1e15
ONE_EACH = "1"  # in place of a count column

_COUNT_NAME = re.compile(r"counts?|(n|freq|frequency)")
_TOTAL_NAME = re.compile(r"(.* |sub)?totals?|sum")
_WEIGHT_NAME = re.compile(r".*(weight|wei?gt|wght).*|.*wt\d*|wt[\W_].*|i?pw|w")
_MOST_ROWS_OF_COUNTS = 50_000  # in which a table of counts is looked for by its shape
_FEW_LEVELS = 12


def read_amounts(
    frame: pd.DataFrame, roles: Sequence[str], *, count: str | None = None, weight: str | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's count and weight. ``frame`` must have all its columns, since they show what its rows are.

    Rows of totals are refused, and so is a table of counts without ``count``, unless that is ``ONE_EACH``.
    ``roles`` names the columns that the analysis uses.
    """
    used = [columns.column(frame, name).name for name in roles]
    whole, weights = frame, None
    if weight is not None:
        weights, frame = _amounts(frame, weight), frame.drop(columns=columns.column(frame, weight).name)
    if count is None:
        _refuse_count(_likely_count(frame, used))
        # The weights may be the counts. They get a look of their own, since they would hide other counts.
        if weight is not None and (likely := _likely_count(whole, used)) not in frame.columns:
            _refuse_count(likely, f" in place of {option('weight')}")
    if count is None or (str(count) == ONE_EACH and not columns.has(frame.columns, count)):
        return np.ones(len(frame)), weights
    counts = _amounts(frame, count)
    is_thousands = columns.may_be_thousands(columns.column(frame, count))
    are_shares = counts.max() <= 1 or (
        counts.max() <= 100 and counts.sum() > 50 and abs(math.remainder(counts.sum(), 100)) < 0.5
    )
    if (is_wrong := is_thousands | (counts % 1 > 0)).any() and not are_shares:
        problem = f"shares, or counts without thousands points, are needed; weights go in {option('weight')}"
        raise columns.cell_error(frame, count, is_wrong, problem)
    _refuse_totals(frame.drop(columns=columns.column(frame, count).name), used, counts)
    return counts, weights


def likely_weight(names: Sequence[object]) -> object:
    """The first of the columns ``names`` that is named as weights are, or None."""
    return next((name for name in names if _WEIGHT_NAME.fullmatch(fold(name))), None)


def _amounts(frame: pd.DataFrame, name: str) -> np.ndarray:
    values = columns.numbers(frame, name)
    if (is_wrong := (values < 0) | (values > LARGEST_AMOUNT)).any():
        raise columns.cell_error(frame, name, is_wrong, f"a number from 0 to {LARGEST_AMOUNT:g} is needed")
    return values


def _refuse_count(likely: object, instead: str = "") -> None:
    if likely is not None:
        give = [worded(f"count={name!r}", f"--count {name}") for name in (likely, int(ONE_EACH))]
        raise CfinvError(
            f"the column {likely!r} seems to count units; if it does, pass {give[0]}{instead}, "
            f"and if each row is one unit, pass {give[1]}"
        )


def _likely_count(frame: pd.DataFrame, used: list[object]) -> object:
    """A column named as counts are, or one of amounts beside columns that list each combination once."""
    others = [name for name in frame.columns.unique() if name not in used]
    named = {name: match for name in others if (match := _COUNT_NAME.fullmatch(fold(name)))}
    if plain := [name for name, match in named.items() if not match[1]]:
        return plain[0]
    if frame.empty or not others or (len(frame) > _MOST_ROWS_OF_COUNTS and not named):
        return None
    cells = _coded(frame.head(_MOST_ROWS_OF_COUNTS))
    sizes = cells.max() + 1
    amounts = [name for name in others if _may_count(frame, name)]
    # Tables that were stacked, or lost a column, list a combination twice. Nothing in them marks out a unit.
    for name in filter(amounts.__contains__, named):
        if all(sizes[other] <= _FEW_LEVELS for other in others if other != name):
            return name
    repeating = [name for name in cells.columns if name in used or sizes[name] < len(cells)]
    for name in sorted(amounts, key=lambda name: name not in named):
        # The other numbers may be percentages, or may be levels such as years.
        for keys in ([key for key in repeating if key not in left] for left in (amounts, [name])):
            grid, rows = math.prod(sizes[keys].tolist()), len(cells)
            is_crowded = rows > grid / 2 or (rows**2 > 10 * grid and sizes[keys].max() <= _FEW_LEVELS)
            if (is_crowded or name in named) and not cells[keys].duplicated().any():
                return name
    return None


def _may_count(frame: pd.DataFrame, name: object) -> bool:
    """Whether a column holds whole numbers that are not row numbers or a yes and no, or shares of a whole."""
    with contextlib.suppress(CfinvError):
        values = columns.numbers(frame, name)
        is_whole = not (values % 1).any() and values.max() > 1 and (np.diff(np.sort(values)) != 1).any()
        are_shares = np.isclose(values.sum(), [1, 100], rtol=0.01).any() and (values % 1).any()
        return bool(values.min() >= 0 and (is_whole or are_shares))
    return False


def _refuse_totals(frame: pd.DataFrame, used: list[object], counts: np.ndarray) -> None:
    """A level of any column, whatever it is called, whose rows are the sums of the other levels' rows."""
    cells = _coded(frame)
    # Percentages and row numbers tell rows apart, but nothing is summed over them.
    cells = cells[
        [name for name in cells if name in used or not (cells[name].is_unique or _is_measure(frame, name))]
    ]
    for name, codes in cells.items():
        if frame[name].dtype == "category" or not codes.any():
            continue
        labels = frame[name].iloc[np.unique(codes, return_index=True)[1]]
        is_total = np.array([bool(_TOTAL_NAME.fullmatch(fold(label))) for label in labels])[codes]
        is_largest = (codes == np.bincount(codes, counts).argmax()).to_numpy()
        if is_total.any() or _sum_the_rest(cells.drop(columns=name), is_largest, counts):
            keep = worded("pass the column as a pandas Categorical", f"pass --categorical {name!r}")
            problem = f"totals would count units twice; remove such rows, or if they are no totals, {keep}"
            raise columns.cell_error(frame, name, is_total if is_total.any() else is_largest, problem)


def _sum_the_rest(keys: pd.DataFrame, is_own: np.ndarray, counts: np.ndarray) -> bool:
    shared = [name for name, codes in keys.items() if codes[is_own].isin(codes[~is_own]).any()]
    group = keys.groupby(shared).ngroup().to_numpy() if shared else np.zeros(len(keys), int)
    own, rest, own_rows, filled = (
        np.bincount(group, values)
        for values in (counts * is_own, counts * ~is_own, is_own, ~is_own & (counts > 0))
    )
    compared = (own_rows > 0) & (filled > 0)
    rounding = 0.01 * bool((counts % 1).any())
    is_equal = np.allclose(own[compared], rest[compared], rtol=rounding)
    return bool(own_rows.max() == 1 and is_equal and (filled[compared] > 1).any())


def _is_measure(frame: pd.DataFrame, name: object) -> bool:
    with contextlib.suppress(CfinvError):
        return bool((columns.numbers(frame, name) % 1).any())
    return False


def _coded(frame: pd.DataFrame) -> pd.DataFrame:
    distinct = frame.loc[:, ~frame.columns.duplicated()].astype(str)
    return pd.DataFrame(
        {name: pd.factorize(cells, use_na_sentinel=False)[0] for name, cells in distinct.items()}
    )
