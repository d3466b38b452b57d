"""The least accuracy over a whole family of causally compatible domains."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class DomainFamily:
    """Every mixture of fixed laws, one for each cell of the test rows, that keeps the training P(Y).

    This is Definition 4.1 of Veitch et al. (2021). The cells are the pairs (y, z) under selection, and the
    confounder's values under confounding.
    """

    cells: np.ndarray  # each row's cell
    within: np.ndarray  # each row's probability given its cell
    labels: np.ndarray  # P(y | cell), indexed [y, cell]
    shares: np.ndarray  # P(y)

    @classmethod
    def of_cells(cls, cells: np.ndarray, weights: np.ndarray, *, y: np.ndarray, shares: np.ndarray) -> Self:
        """``weights`` give the law within each cell. A cell that has none is no part of the family."""
        is_weighed = np.bincount(cells, weights) > 0
        cells = (is_weighed.cumsum() - 1).clip(0)[cells]
        within = weights / np.bincount(cells, weights)[cells]
        labels = np.array([np.bincount(cells, within * (y == label)) for label in range(len(shares))])
        return cls(cells, within, labels, shares)

    @classmethod
    def of_selection(cls, weights: np.ndarray | None, *, y: np.ndarray, z: np.ndarray) -> Self:
        """What selection on Y and Z can make of these rows.

        A row of unknown Z counts in P(Y), and in a cell only if no row of its label has a known Z.
        """
        weights = np.ones(len(y)) if weights is None else weights
        is_placed = (z >= 0) | (np.bincount(y, weights * (z >= 0)) == 0)[y]
        cells = np.unique(y * (z.max() + 2) + z.clip(-1), return_inverse=True)[1]
        return cls.of_cells(cells, weights * is_placed, y=y, shares=np.bincount(y, weights) / weights.sum())

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of the rows' ``values`` in each cell."""
        return np.bincount(self.cells, self.within * values)

    def least(self, values: np.ndarray) -> float:
        """The least mean of the rows' ``values`` in any domain: a linear program in the cells' shares."""
        means, holds = self.means(values), self.labels > 0
        if (holds.sum(0) == 1).all():  # each label's whole share goes to its worst cell
            return float(self.shares @ np.where(holds, means, means.max()).min(1))
        from scipy.optimize import linprog

        return float(linprog(means, A_eq=self.labels, b_eq=self.shares).fun)
