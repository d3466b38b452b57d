"""The features that are Z itself, and inputs in which they no longer tell a row's own Z."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfinv import columns
from cfinv.errors import CfinvError, listed, unknown
from cfinv.levels import fold
from estimators.tabular.encoding import as_frame

_FEWEST_ROWS_OF_A_LEVEL = 5  # with fewer, any column can be constant within it by chance
_ROWS_OF_A_TELLING_VALUE = 20
_MOST_VERSIONS = 64


@dataclass(frozen=True, eq=False)
class ZColumns:
    """Some columns of X, and the values that stand in for every row's own.

    Attributes:
        positions: Where the columns are.
        names: Their names, which for an array are their positions.
        values: The combinations of values that they took in training, the commonest first.
        shares: How often each occurred.
        notes: Columns that reveal Z and were kept.
    """

    positions: Sequence[int] = ()
    names: Sequence[Any] = ()
    values: pd.DataFrame = field(default_factory=pd.DataFrame)
    shares: Sequence[float] = (1.0,)
    notes: Sequence[str] = ()

    def restored(self, x: Any) -> Any:
        """A table may come without these columns, since their values are never read."""
        if isinstance(x, pd.DataFrame):
            for column, (position, name) in enumerate(zip(self.positions, self.names, strict=True)):
                if isinstance(name, str) and name not in x.columns:
                    x = x.copy(deep=False)
                    x.insert(min(position, x.shape[1]), name, self._filled(column, 0, len(x)))
        return x

    def blanked(self, x: Any, version: int = 0) -> Any:
        """``x`` with the same values in these columns in every row."""
        if not self.positions:
            return x
        if sparse.issparse(x):
            kept, filled = np.ones(x.shape[1]), np.zeros((1, x.shape[1]))
            kept[self.positions], filled[0, self.positions] = 0, self.values.iloc[version]
            ones = sparse.csr_matrix(np.ones((x.shape[0], 1)))
            return sparse.csr_matrix(x @ sparse.diags(kept) + ones @ sparse.csr_matrix(filled))
        if not hasattr(x, "columns"):
            array = np.array(x, dtype=as_frame(x).to_numpy().dtype)
            array[:, self.positions] = self.values.iloc[version].to_numpy()
            return array
        frame = as_frame(x).copy(deep=False)
        for column, (position, name) in enumerate(zip(self.positions, self.names, strict=True)):
            place = frame.columns.get_loc(name) if isinstance(name, str) else position
            frame.isetitem(place, self._filled(column, version, len(frame)))
        return frame

    def versions(self, x: Any) -> Iterator[tuple[Any, float]]:
        """``x`` under each combination of values, with a weight that is the same for every row."""
        return ((self.blanked(x, version), share) for version, share in enumerate(self.shares))

    def note(self, fate: str) -> list[str]:
        """What became of the columns, as a sentence if there are any."""
        found = f"X holds Z itself, in column {listed(map(repr, self.names))}. That was {fate}"
        return [f"{found}, so that no answer changes with it alone; z_columns=() keeps it."] * bool(
            self.names
        )

    def _filled(self, column: int, version: int, rows: int) -> Any:
        return self.values.iloc[:, column].array.take(np.full(rows, version))


def find_z_columns(x: Any, chosen: Any, z: Mapping[str, np.ndarray]) -> ZColumns:
    """The ``chosen`` columns, or for "auto" those that are Z. ``z`` has each attribute's codes or floats.

    A column is Z if it varies and Z decides its value, as with a recoding or a one-hot column; or if it has
    the name of an attribute, which it decides.
    """
    is_auto = isinstance(chosen, str) and chosen == "auto"
    if is_auto and (not z or (not hasattr(x, "columns") and _dimensions(x) != 2)):
        return ZColumns()
    if not (is_auto or np.size(chosen)):
        return ZColumns()
    table = sparse.csr_matrix(x) if sparse.issparse(x) else as_frame(x)
    names = list(getattr(table, "columns", range(table.shape[1])))
    notes = []
    if not is_auto:
        positions = sorted({_position(names, each) for each in ([chosen] if np.isscalar(chosen) else chosen)})
    elif sparse.issparse(x):
        positions = np.flatnonzero(
            np.any([_sparse_functions(table, each) for each in z.values()], 0)
        ).tolist()
    else:
        kinds = [_relation(cells, z) for _, cells in table.items()]
        positions = [position for position, kind in enumerate(kinds) if kind == "is"]
        if telling := [repr(name) for name, kind in zip(names, kinds, strict=True) if kind == "tells"]:
            notes = [f"Column {listed(telling)} reveals Z and says more, so it was kept; see z_columns=."]
    if not positions:
        return ZColumns(notes=notes)
    if len(positions) == len(names):
        raise CfinvError("every column of X is Z itself, so nothing is left to predict from")
    own = pd.DataFrame(table[:, positions].toarray()) if sparse.issparse(x) else table.iloc[:, positions]
    values, shares = combinations(own)
    if len(values) > _MOST_VERSIONS:  # evenly spaced quantiles stand for the rest
        picks = shares.cumsum().searchsorted((np.arange(_MOST_VERSIONS) + 0.5) / _MOST_VERSIONS)
        kept, counts = np.unique(picks, return_counts=True)
        values, shares = values.iloc[kept], counts / _MOST_VERSIONS
    order = np.argsort(-shares, kind="stable")
    return ZColumns(
        positions, [names[at] for at in positions], values.iloc[order], list(shares[order]), notes
    )


def combinations(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct rows in sorted order, and their shares. Incomplete ones count only if all are."""
    complete = table.dropna() if table.notna().all(axis=1).any() else table
    codes = pd.DataFrame(
        np.column_stack([pd.factorize(cells, sort=True)[0] for _, cells in complete.items()])
    )
    _, first, counts = np.unique(codes.groupby(list(codes)).ngroup(), return_index=True, return_counts=True)
    return complete.iloc[first].reset_index(drop=True), counts / counts.sum()


def _dimensions(x: Any) -> int:
    return x.ndim if hasattr(x, "ndim") else 1 + np.ndim(x[0])


def _position(names: list[Any], chosen: Any) -> int:
    if isinstance(chosen, str):
        return names.index(columns.find(names, chosen))
    if not (isinstance(chosen, int | np.integer) and -len(names) <= chosen < len(names)):
        raise unknown("column", chosen, names)
    return int(chosen) % len(names)


def _in_common_levels(z: np.ndarray) -> np.ndarray:
    return (z >= 0) & (np.bincount(z + 1)[z + 1] >= _FEWEST_ROWS_OF_A_LEVEL)


def _decides(cause: np.ndarray, effect: np.ndarray) -> bool:
    """Whether ``effect`` varies, and is a function of ``cause``. Both are codes from 0."""
    image = np.zeros(cause.max(initial=0) + 1, effect.dtype)
    image[cause] = effect
    return bool(len(effect) and np.ptp(effect) and (image[cause] == effect).all())


def _relation(cells: pd.Series, z: Mapping[str, np.ndarray]) -> str | None:
    """Whether a column "is" an attribute, only "tells" it, or neither."""
    if cells.dtype.kind == "O" and not pd.api.types.is_scalar(cells.iloc[0]):
        return None
    codes, distinct = pd.factorize(cells)
    relation = None
    for name, values in z.items():
        is_namesake = fold(name) == fold(cells.name)
        if values.dtype.kind == "f":
            known = (codes >= 0) & ~np.isnan(values)
            if cells.dtype.kind in "iuf" and _is_monotone(
                cells.to_numpy(float, na_value=0)[known], values[known]
            ):
                return "is"
            continue
        known = (codes >= 0) & (values >= 0)
        common = known & _in_common_levels(values)
        # A column that is mostly empty could follow Z by chance where it is not.
        if 2 * common.sum() > (values >= 0).sum() and _decides(values[common], codes[common]):
            return "is"
        if (is_namesake or len(distinct) * _ROWS_OF_A_TELLING_VALUE <= known.sum()) and _decides(
            codes[known], values[known]
        ):
            if is_namesake:
                return "is"
            relation = "tells"
    return relation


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
