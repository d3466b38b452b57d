"""Finding the shortcut features, which give Z away."""

from typing import Any

import numpy as np
from scipy import sparse

from cfinv.errors import CfinvError
from cfinv.levels import check_same_rows, read_levels
from cfinv.stats import clopper_pearson
from estimators.cells import cell_totals, labels_compared


def giveaways(
    features: Any, z: Any, y: Any = None, *, ratio: float = 2.0, alpha: float = 0.05, partial_z: bool = False
) -> np.ndarray:
    """Shortcut features: those present over ``ratio`` times as often at one level of Z as at another.

    The rates must differ by that much even at the ends of their Clopper-Pearson intervals, corrected for
    every column and group. Where the rows of one level hold k times as many features, as longer texts do,
    the ratio asked for is k times greater. Rows whose Z or Y is unknown are left out.

    Args:
        features: An (n, columns) array or sparse matrix, in which nonzero means present.
        z: Each row's level, in any coding. None and NaN are unknown.
        y: Each row's label. With it, rows are compared only within a label, and one label is enough.
        ratio: How many times as often counts.
        alpha: For independent rows, the chance that any column is wrongly flagged is at most this.
        partial_z: Negative numbers in ``z`` mean unknown. Otherwise they are levels.

    Returns:
        A mask of the columns.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious
        correlations, Theorem 3.2.
    """
    if not (ratio >= 1 and 0 < alpha < 1):
        raise CfinvError(f"giveaways needs ratio >= 1 and 0 < alpha < 1, not {ratio} and {alpha}")
    check_same_rows(features=features, z=z, y=y)
    present = sparse.csr_array(features != 0).astype(np.int64)
    z = read_levels(z, "z", partial=partial_z).codes
    y = np.zeros_like(z) if y is None else read_levels(y, "y", is_label=True).codes
    if not present.shape[:1] == z.shape == y.shape:
        raise CfinvError(f"the features have {present.shape[0]} rows, z has shape {z.shape} and y {y.shape}")
    if not labels_compared(y=y, z=z):
        raise CfinvError("no label has two rows at each of two levels of z, so there is nothing to compare")
    sizes = cell_totals(y=y, z=z)
    tail = alpha / max(2 * np.count_nonzero(sizes) * present.shape[1], 1)
    flagged = np.zeros(present.shape[1], dtype=bool)
    for label in np.flatnonzero(sizes.any(1)):
        rows, levels = np.flatnonzero((y == label) & (z >= 0)), np.flatnonzero(sizes[label])
        counts = sparse.csr_array((np.ones(len(rows)), (z[rows], np.arange(len(rows))))) @ present[rows]
        flagged |= _far_apart(counts[levels].toarray(), sizes[label, levels, None], ratio, tail)
    return flagged


def _far_apart(counts: np.ndarray, sizes: np.ndarray, ratio: float, tail: float) -> np.ndarray:
    """For (levels, columns) counts: is the highest rate surely over ``ratio`` times the lowest?"""
    # The intervals are the slow part, and a few sightings can never be significant.
    columns = np.flatnonzero(counts.max(0) > 2)
    lower, upper = clopper_pearson(counts[:, columns], sizes, tail)
    lengths = np.maximum(counts.sum(1), 1) / sizes[:, 0]
    longer = np.maximum(lengths[lower.argmax(0)] / lengths[upper.argmin(0)], 1)
    apart = np.zeros(counts.shape[1], dtype=bool)
    apart[columns] = lower.max(0) > ratio * longer * upper.min(0)
    return apart
