"""Rows that are not a simple random sample: survey weights, and clusters of rows that go together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.levels import to_numpy
from estimators.kernel.inputs import check_rows, to_floats


@dataclass(frozen=True, eq=False)
class Sampling:
    """Each row's weight and cluster. Without clusters, each row is its own."""

    weights: np.ndarray
    clusters: np.ndarray  # codes
    is_weighted: bool
    is_clustered: bool

    @property
    def is_simple(self) -> bool:
        return not (self.is_weighted or self.is_clustered)

    def take(self, rows: np.ndarray) -> "Sampling":
        return Sampling(self.weights[rows], self.clusters[rows], self.is_weighted, self.is_clustered)

    def by_cluster(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """Each cluster's part in the weighted mean of ``values``; by default its share of the weight."""
        parts = self.weights * values / self.weights.sum()
        if not self.is_clustered:
            return parts
        return np.bincount(np.unique(self.clusters, return_inverse=True)[1], parts)

    @property
    def effective_size(self) -> float:
        """Kish's effective number of clusters: what the rows are worth if those of one cluster are alike."""
        if self.is_simple or not len(self.weights):
            return len(self.weights)
        return round(float(1 / (self.by_cluster() ** 2).sum()), 6)


def read_sampling(rows: int, *, weights: Any = None, clusters: Any = None) -> Sampling:
    """Equal weights, and clusters of one row, are as good as none."""
    amounts, codes = np.ones(rows), np.arange(rows)
    if weights is not None:
        amounts = to_floats(weights, "weights")
        check_rows("weights", amounts.shape, (rows,))
        if not (np.isfinite(amounts).all() and amounts.min() >= 0 and amounts.any()):
            raise CfinvError("weights must be finite and 0 or more, and not all 0")
        amounts = amounts / amounts.max()
    if clusters is not None:
        import pandas as pd

        names = to_numpy(clusters)
        check_rows("clusters", names.shape, (rows,))
        codes = pd.factorize(names)[0]
        if unknown := int((codes < 0).sum()):
            raise CfinvError(f"{unknown:,} of {rows:,} rows have no cluster; give each such row its own")
    return Sampling(amounts, codes, bool((amounts % 1).any()), bool(codes.max(initial=-1) + 1 < rows))


def copies_in_clusters(sampling: Sampling, *columns: np.ndarray) -> tuple[int, np.ndarray]:
    """If every cluster is as many copies of one row, how many, and a mask of the first; else 1 and all."""
    is_first = np.ones(len(sampling.clusters), bool)
    if not sampling.is_clustered:
        return 1, is_first
    _, first, sizes = np.unique(sampling.clusters, return_index=True, return_counts=True)
    original = first[sampling.clusters]
    if np.ptp(sizes) or any((each != each[original]).any() for each in (*columns, sampling.weights)):
        return 1, is_first
    return int(sizes[0]), original == np.arange(len(original))
