"""The null distribution of sum_t v_t' C v_t when the entries of the contrasts v_t are permuted together."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from estimators.independence.gram import Gram

_HELD_ENTRIES = 10**7
_ROWS_PER_ROTATION = 4


def permuted_forms(
    gram: Gram, contrasts: np.ndarray, count: int, rng: np.random.Generator, done: Callable[[int], object]
) -> np.ndarray:
    """Each contrast's form (t, count) under random permutations. The rows must be in random order.

    With many rows the permutations are distinct rotations of that order. Rotations form a group, so the
    test is as exact as with free shuffles (Hemerik and Goeman, 2018), and they cost only a copy.
    """
    t, n = contrasts.shape
    rotate = n > _ROWS_PER_ROTATION * count
    if rotate:
        rotations = sliding_window_view(np.tile(contrasts, 2), n, axis=1)
        shifts = 1 + rng.choice(n - 1, count, replace=False)
    step = max(1, _HELD_ENTRIES // (t * (gram.held_rows if rotate else n)))
    forms = []
    for start in range(0, count, step):
        size = min(step, count - start)
        if rotate:
            forms.append(gram.forms(partial(_rotated, rotations, shifts[start : start + size])))
        else:
            order = rng.permuted(np.broadcast_to(np.arange(n), (size, n)), axis=1)
            forms.append(gram.forms(partial(_shuffled, contrasts, order)))
        done(size)
    return np.concatenate(forms, axis=1)


def _rotated(rotations: np.ndarray, shifts: np.ndarray, rows: slice) -> np.ndarray:
    entries = [contrast[shifts, rows] for contrast in rotations]
    return np.stack(entries) if len(entries) > 1 else entries[0][None]


def _shuffled(contrasts: np.ndarray, order: np.ndarray, rows: slice) -> np.ndarray:
    return contrasts.take(order[:, rows], axis=1)


def permutation_pvalue(observed: float, null: np.ndarray) -> float:
    """(1 + draws at least as large) / (1 + draws), which is never 0. Ties within rounding count."""
    return float((1 + (null >= observed * (1 - 1e-7) - 1e-14).sum()) / (1 + len(null)))


def cumulants(gram: Gram, cube_trace: float, contrasts: np.ndarray) -> np.ndarray:
    """The statistic's first three cumulants over all permutations.

    The mean and variance are exact (Kazi-Aoual et al., 1995). The third is that of the limiting weighted
    sum of chi-squares, scaled to the exact variance.
    """
    n = contrasts.shape[1]
    inner = contrasts @ contrasts.T
    diagonals = gram.diagonal, (contrasts**2).sum(0)
    trace = np.array([diagonal.sum() for diagonal in diagonals])
    diagonal_squares = np.array([diagonal @ diagonal for diagonal in diagonals])
    square = np.array([gram.square_trace, (inner**2).sum()])
    spread = 2 * np.prod((n - 1) * square - trace**2) / ((n - 1) ** 2 * (n + 1) * (n - 2))
    kurtosis = np.prod(n * (n + 1) * diagonal_squares - (n - 1) * (trace**2 + 2 * square))
    variance = spread + kurtosis / (float(n + 1) * n * (n - 1) * (n - 2) * (n - 3))
    third = 2 * variance**2 * (n - 1) * cube_trace * (inner @ inner * inner).sum() / (square.prod() ** 2 or 1)
    return np.array([trace.prod() / (n - 1), variance, third])


def spread(mean: float, variance: float) -> float:
    """The standard deviation, or 0 where every permutation gives the same value but for rounding."""
    return float(np.sqrt(variance)) if mean > 1e-13 and variance > 1e-12 * mean**2 else 0.0


def asymptotic_pvalue(observed: float, mean: float, variance: float, third: float) -> float:
    """The upper tail of the shifted gamma distribution with these cumulants."""
    from scipy.special import gammaincc

    if not spread(mean, variance) or third <= 0:
        return 1.0
    scale = third / (2 * variance)
    shape = variance / scale**2
    return max(float(gammaincc(shape, max((observed - mean) / scale + shape, 0))), np.finfo(float).tiny)


def holm(pvalues: list[float]) -> np.ndarray:
    """P-values adjusted so that the chance of naming any cell wrongly is at most the level."""
    order = np.argsort(pvalues)
    adjusted = np.maximum.accumulate(np.asarray(pvalues)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
