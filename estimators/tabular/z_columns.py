"""The features that are Z itself, and inputs in which they no longer tell a row's own Z."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfinv import columns
from cfinv.errors import CfinvError, listed, unknown
from estimators.tabular.encoding import as_frame
from estimators.tabular.z_detection import detect_z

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
        found = f"X holds Z itself, in {named_columns(self.names)}. That was {fate}"
        return [f"{found}, so that no answer changes with it alone; z_columns=() keeps it."] * bool(
            self.names
        )

    def _filled(self, column: int, version: int, rows: int) -> Any:
        return self.values.iloc[:, column].array.take(np.full(rows, version))


def find_z_columns(x: Any, chosen: Any, z: Mapping[str, np.ndarray]) -> ZColumns:
    """The ``chosen`` columns, or for "auto" those that are Z. ``z`` has each attribute's codes or floats."""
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
    else:
        positions, telling = (np.flatnonzero(each).tolist() for each in detect_z(table, z))
        if telling:
            found = named_columns([names[at] for at in telling])
            notes = [f"X reveals Z in {found}. That is not Z itself, so it was kept; see z_columns=."]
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


def named_columns(names: Sequence[Any]) -> str:
    return f"column{'s' * (len(names) > 1)} {listed(map(repr, names))}"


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
