"""The null distribution of sum_t v_t' C v_t when the entries of the contrasts v_t are permuted together."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from estimators.independence.blocks import RowBlocks
from estimators.independence.gram import Gram

_HELD_ENTRIES = 10**7
_ROWS_PER_ROTATION = 4


def permuted_cells(
    gram: Gram, blocks: RowBlocks, count: int, rng: np.random.Generator, done: Callable[[int], object]
) -> np.ndarray:
    """Each cell's form over its size (cells, count), under random permutations of the blocks."""
    sizes, forms = np.bincount(blocks.cells), gram.block_forms(blocks)
    places = [np.flatnonzero(blocks.owners == cell) for cell in range(len(sizes))]
    if len(sizes) == 2:  # C is centred, so the two forms are equal
        places = [min(places, key=len)]
    draws, step = np.empty((len(sizes), count)), max(1, _HELD_ENTRIES // 4 // len(blocks.owners))
    for start in range(0, count, step):
        order = blocks.shuffles(min(step, count - start), rng)
        draws[:, start : start + len(order)] = [forms(order[:, own]) for own in places]
        done(len(order))
    return draws / sizes[:, None]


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
    inner, diagonal = contrasts @ contrasts.T, (contrasts**2).sum(0)
    powers = diagonal.sum(), (inner**2).sum(), (inner @ inner * inner).sum()
    return _cumulants(gram, cube_trace, np.array([*powers, diagonal @ diagonal])[:, None])[0]


def cell_cumulants(gram: Gram, cube_trace: float, sizes: np.ndarray) -> np.ndarray:
    """``cumulants`` for the contrasts of cells with all rows: a row for them together, then one for each."""
    n = sizes.sum()
    rest = 1 - sizes / n
    together = [*[len(sizes) - 1] * 3, sizes @ (1 / sizes - 1 / n) ** 2]
    each = [rest, rest**2, rest**3, (sizes * rest**4 + (n - sizes) * (1 - rest) ** 4) / sizes**2]
    return _cumulants(gram, cube_trace, np.column_stack([together, each]))


def _cumulants(gram: Gram, cube_trace: float, of_contrasts: np.ndarray) -> np.ndarray:
    """Each column holds, for A = sum_t v_t v_t', the traces of A, A^2 and A^3, and its squared diagonal's."""
    n = float(len(gram.diagonal))
    own = gram.diagonal.sum(), gram.square_trace, cube_trace, gram.diagonal @ gram.diagonal
    trace, square, cube, diagonal = np.stack(np.broadcast_arrays(np.array(own)[:, None], of_contrasts), 1)
    spread = 2 * ((n - 1) * square - trace**2).prod(0) / ((n - 1) ** 2 * (n + 1) * (n - 2))
    kurtosis = (n * (n + 1) * diagonal - (n - 1) * (trace**2 + 2 * square)).prod(0)
    variance = spread + kurtosis / ((n + 1) * n * (n - 1) * (n - 2) * (n - 3))
    third = 2 * variance**2 * (n - 1) * cube.prod(0) / (square.prod(0) ** 2).clip(1e-300)
    return np.column_stack([trace.prod(0) / (n - 1), variance, third])


def scaled_cumulants(moments: np.ndarray, factor: float) -> np.ndarray:
    """The first three cumulants of a statistic times ``factor``."""
    return moments * factor ** np.arange(1, 4)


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
