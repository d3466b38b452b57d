"""Changing the cells of a table, and finding those that have changed."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def differs(first: Any, second: Any, precision: float = 0.0) -> np.ndarray:
    """Which cells of two tables differ, or which items of two lists: (rows, columns)."""
    pairs = zip(*([cells for _, cells in _as_table(each).items()] for each in (first, second)), strict=True)
    return np.column_stack([_differs(a, b, precision) for a, b in pairs])


def _differs(first: pd.Series, second: pd.Series, precision: float) -> np.ndarray:
    if first.dtype.kind == "f" and second.dtype.kind == "f":
        a, b = (cells.to_numpy(float, na_value=np.nan) for cells in (first, second))
        return ~np.isclose(a, b, rtol=precision, atol=precision, equal_nan=True)
    a, b = (cells.to_numpy(object, na_value=None) for cells in (first, second))
    return a != b


def _as_table(inputs: Any) -> pd.DataFrame:
    return inputs if isinstance(inputs, pd.DataFrame) else pd.Series(inputs, dtype=object).to_frame()


def with_values(table: pd.DataFrame, values: Mapping[Any, Any]) -> pd.DataFrame:
    """A copy with some columns replaced by one value or by arrays, in the columns' own types if they fit."""
    table = table.copy(deep=False)
    for name, given in values.items():
        cells = pd.Series(given, table.index)
        own = table[name].dtype if name in table else cells.dtype
        if isinstance(own, pd.CategoricalDtype):
            added = [each for each in cells.dropna().unique() if each not in own.categories]
            cells = cells.astype(table[name].cat.add_categories(added).dtype)
        elif own.kind in "biu" and cells.dtype.kind in "biuf":
            with contextlib.suppress(TypeError, ValueError):  # a fraction or NaN does not fit
                cells = cells.astype(own) if (cells.astype(own) == cells).all() else cells
        table[name] = cells
    return table
