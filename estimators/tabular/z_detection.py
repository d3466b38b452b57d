"""Which columns of a table are Z itself, and which only reveal it."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfinv.levels import fold

_FEWEST_ROWS_OF_A_LEVEL = 5  # with fewer, any column can be constant within it by chance
_MOST_SPELLINGS = 1000
_ROWS_SORTED = 20_000
_REVEALING = 0.1  # how often neighbours in a column differ in Z, as a share of how often any two rows do
_NO_ACCIDENT = 1e-9


def detect_z(table: Any, z: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Which columns of a DataFrame or a CSR matrix are Z, and which others reveal it.

    ``z`` has each attribute's codes, with -1 for unknown, or its floats. A column is Z if Z decides its
    value, if it has an attribute's name and reveals it, or if it is an indicator of one of the parts of a
    level.
    """
    if len(z) > 1:
        crossed = pd.DataFrame(z).where(lambda codes: codes >= 0).groupby(list(z)).ngroup()
        z = {**z, "": crossed.fillna(-1).to_numpy(int)}
    found = np.zeros((2, table.shape[1]), bool)
    indicators = _indicators(table)
    for name, values in z.items():
        if sparse.issparse(table):
            found[0] |= _sparse_functions(table, values)
        else:
            found |= np.transpose([_relation(cells, name, values) for _, cells in table.items()])
        if values.dtype.kind != "f":
            is_pure, is_part, is_telling = _parts_of_levels(indicators, values)
            prefix = re.compile(rf"{re.escape(fold(name))}[\W_]")
            is_named = [bool(prefix.match(fold(each))) for each in getattr(table, "columns", [""])]
            found |= [is_part | (is_pure & is_named), is_telling]
    return found[0], found[1] & ~found[0]


def _relation(cells: pd.Series, name: str, z: np.ndarray) -> tuple[bool, bool]:
    """Whether a column is this attribute, and whether it reveals it."""
    if cells.dtype.kind == "O" and not pd.api.types.is_scalar(cells.iloc[0]):
        return False, False
    codes, distinct = pd.factorize(cells)
    is_numeric = cells.dtype.kind in "iuf"
    if z.dtype.kind == "f":
        known = (codes >= 0) & ~np.isnan(z)
        return is_numeric and _is_monotone(cells.to_numpy(float, na_value=0)[known], z[known]), False
    known = (codes >= 0) & (z >= 0)
    common = known & _in_common_levels(z)
    spelt_alike = codes
    if cells.dtype.kind == "O" and len(distinct) <= _MOST_SPELLINGS:
        spelt_alike = np.append(pd.factorize(np.array([*map(fold, distinct)], object))[0], -1)[codes]
    # A column that is mostly empty could follow Z by chance where it is not.
    if 2 * common.sum() > (z >= 0).sum() and any(
        _decides(z[common], each[common]) for each in (codes, spelt_alike)
    ):
        return True, True
    rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[:_ROWS_SORTED]
    order = cells.iloc[rows].to_numpy(float) if is_numeric else pd.factorize(codes[rows])[0]
    changes = np.count_nonzero(np.diff(z[rows][order.argsort(kind="stable")]))
    reveals = bool(changes < _REVEALING * np.count_nonzero(np.diff(z[rows])))
    # Any column of distinct values decides Z, so that counts only under a name which the user gave.
    is_chosen_name = fold(name) != "z" and not name.isdigit()
    is_namesake = fold(name) == fold(cells.name)
    return is_namesake and (reveals or (is_chosen_name and _decides(codes[known], z[known]))), reveals


def _indicators(table: Any) -> sparse.csc_matrix:
    """Where each column of two values has the higher one. Other columns are empty."""
    if sparse.issparse(table):
        table = sparse.csc_matrix(table, dtype=float)
        is_on = table > 0
        is_binary = np.isclose(np.ravel(table.sum(0)), is_on.getnnz(0) * table.max(0).toarray().ravel())
        return sparse.csc_matrix(is_on @ sparse.diags(is_binary * 1.0))
    is_on = np.zeros(table.shape, bool)
    for at, (_, cells) in enumerate(table.items()):
        if cells.dtype.kind in "biuf" and cells.nunique() == 2:
            is_on[:, at] = cells.to_numpy(float, na_value=np.nan) == float(cells.max())
    return sparse.csc_matrix(is_on)


def _parts_of_levels(indicators: sparse.csc_matrix, z: np.ndarray) -> tuple[np.ndarray, ...]:
    """The indicators that are on in one level only; those that partition it; and those that are no accident.

    They partition it where Z merges the levels of a one-hot variable, as "not white" does.
    """
    indicators, z = indicators[z >= 0], z[z >= 0]
    is_pure, is_part, is_telling = np.zeros((3, indicators.shape[1]), bool)
    counts = indicators.getnnz(0)
    rows_of = np.split(indicators.indices, indicators.indptr[1:-1])
    within: dict[int, list[int]] = {}
    for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        if counts[at] < len(z) and not np.ptp(z[rows_of[at]]):
            within.setdefault(z[rows_of[at][0]], []).append(at)
    for level, own in within.items():
        is_left, parts = z == level, []
        is_pure[own], is_telling[own] = True, is_left.mean() ** counts[own] < _NO_ACCIDENT
        for at in own:
            if is_left[rows_of[at]].all():
                is_left[rows_of[at]] = False
                parts.append(at)
        is_part[parts] = not is_left.any() and (
            is_telling[parts[0]] or (len(parts) == 1 and counts[parts[0]] > 1)
        )
    return is_pure, is_part, is_telling


def _in_common_levels(z: np.ndarray) -> np.ndarray:
    return (z >= 0) & (np.bincount(z + 1)[z + 1] >= _FEWEST_ROWS_OF_A_LEVEL)


def _decides(cause: np.ndarray, effect: np.ndarray) -> bool:
    """Whether ``effect`` varies, and is a function of ``cause``. Both are codes from 0."""
    image = np.zeros(cause.max(initial=0) + 1, effect.dtype)
    image[cause] = effect
    return bool(len(effect) and np.ptp(effect) and (image[cause] == effect).all())


def _is_monotone(column: np.ndarray, z: np.ndarray) -> bool:
    rises = np.diff(column[np.argsort(z)])
    return bool(rises.any() and ((rises >= 0).all() or (rises <= 0).all()))


def _sparse_functions(x: sparse.csr_matrix, z: np.ndarray) -> np.ndarray:
    """Which columns are a function of ``z``, or for a measurement a linear one."""
    is_measured = z.dtype.kind == "f"
    rows = np.flatnonzero(~np.isnan(z) if is_measured else _in_common_levels(z))
    if not len(rows):
        return np.zeros(x.shape[1], bool)
    x, z = x[rows].astype(float), z[rows]
    means, squares = (np.asarray(part.mean(0)).ravel() for part in (x, x.power(2)))
    if is_measured:
        explained = (x.T @ (z - z.mean()) / len(z)) ** 2 / z.var()
    else:
        members = sparse.csr_matrix((np.ones(len(z)), (z, np.arange(len(z)))))
        explained = (members @ x).power(2).T @ (1 / np.bincount(z).clip(1)) / len(z) - means**2
    variances = squares - means**2
    return (variances > 1e-9 * squares) & (explained > (1 - 1e-9) * variances)
