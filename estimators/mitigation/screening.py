"""Screening: remove the input features that give Z away, then penalise what is left.

A penalty matches the distributions of the outputs, which leaves room for a feature to push half of the
rows up and half down. A feature that the model never sees cannot. By Theorem 3.2 of Veitch et al., a
feature whose presence breaks the signature is not counterfactually invariant, so it is fit to remove.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import betaincinv

from cfinv.errors import CfinvError
from estimators.mitigation.methods import Conditional, Marginal, independence_weights


def giveaways(
    features: Any, z: np.ndarray, y: np.ndarray | None = None, *, ratio: float = 2.0, alpha: float = 0.05
) -> np.ndarray:
    """Which columns are present over ``ratio`` times as often at one level of Z as at another.

    ``features`` is an (n, columns) array or sparse matrix in which nonzero means present; ``z`` and ``y``
    are integer codes, and a row with a negative ``z`` is left out. With ``y``, rows are compared only
    within a label, and one label is enough. The rates must differ by that much even at the ends of their
    Clopper-Pearson intervals, corrected for every column and group, so for independent rows the chance
    that any column is wrongly flagged is at most ``alpha``. Where the rows of one level hold k times as
    many features, as longer texts do, the ratio asked for is k times greater.
    """
    if not (ratio >= 1 and 0 < alpha < 1):
        raise CfinvError(f"screening needs ratio >= 1 and 0 < alpha < 1, not {ratio} and {alpha}")
    present = sparse.csr_array(features != 0).astype(np.int64)
    z = np.asarray(z)
    strata = np.zeros_like(z) if y is None else np.asarray(y)
    if not present.shape[0] == len(z) == len(strata):
        raise CfinvError(f"the features have {present.shape[0]} rows, z has {len(z)} and y {len(strata)}")
    known = z >= 0
    groups = len(np.unique(np.stack([strata, z])[:, known], axis=1).T)
    tail = alpha / max(2 * groups * present.shape[1], 1)
    flagged = np.zeros(present.shape[1], dtype=bool)
    for stratum in np.unique(strata[known]):
        rows = np.flatnonzero(known & (strata == stratum))
        _, level, sizes = np.unique(z[rows], return_inverse=True, return_counts=True)
        counts = (
            sparse.csr_array((np.ones(len(rows)), (level, np.arange(len(rows))))) @ present[rows]
        ).toarray()
        flagged |= _far_apart(counts, sizes[:, None], ratio, tail)
    return flagged


def _far_apart(counts: np.ndarray, sizes: np.ndarray, ratio: float, tail: float) -> np.ndarray:
    """For (levels, columns) counts: is the highest rate surely over ``ratio`` times the lowest?"""
    # The intervals are the slow part, and a few sightings can never be significant.
    columns = np.flatnonzero(counts.max(0) > 2)
    seen = counts[:, columns]
    lower = np.where(seen > 0, betaincinv(np.maximum(seen, 1), sizes - seen + 1, tail), 0)
    upper = np.where(seen < sizes, 1 - betaincinv(np.maximum(sizes - seen, 1), seen + 1, tail), 1)
    lengths = np.maximum(counts.sum(1), 1) / sizes[:, 0]
    longer = np.maximum(lengths[lower.argmax(0)] / lengths[upper.argmin(0)], 1)
    apart = np.zeros(counts.shape[1], dtype=bool)
    apart[columns] = lower.max(0) > ratio * longer * upper.min(0)
    return apart


@dataclass(frozen=True)
class Screening:
    """The part of a method that names the features to remove. The trainer does the removing."""

    ratio: float = 2.0

    def screen(self, features: Any, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A mask of the columns that the model must not see, from the training rows alone."""
        return giveaways(features, z, y if isinstance(self, Conditional) else None, ratio=self.ratio)


@dataclass(frozen=True)
class ScreenedMarginal(Screening, Marginal):
    """Removes the features that give Z away, and adds the marginal penalty. It never looks at Y."""

    name = "screened-marginal"


@dataclass(frozen=True)
class ScreenedConditional(Screening, Conditional):
    """Removes the features that give Z away within a label, reweights, and adds the conditional penalty.

    With Y independent of Z under the weights, the task loss no longer pulls against the penalty.
    """

    name = "screened-conditional"

    def row_weights(self, y: np.ndarray, z: np.ndarray, seed: int) -> np.ndarray:
        return independence_weights(y, z)
