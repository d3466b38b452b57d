"""Pivoted Cholesky: K = F'F + R with few rows in F, in time and memory linear in n.

R is positive semi-definite, so |R_ij| <= sqrt(R_ii R_jj), and its diagonal is known. That bounds the error
of any quadratic form: |sum A_ij R_ij| <= sum |A_ij| sqrt(R_ii R_jj). Pivots are added until it is small.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from estimators.kernel.kernels import Kernel, KernelRows
from estimators.kernel.threads import one_blas_thread

TOLERANCE = 1e-8
_ROUNDING = 1e-13  # a smaller residual is noise, and no pivot
_MOST_CANDIDATES = 128
_LOWER = np.tri(_MOST_CANDIDATES)
_MOST_ROWS_AT_ONCE = 2**15
_STREAMED_ROWS = 2**11
_MOST_KEPT_ENTRIES = 140_000_000  # a larger F is computed again whenever it is needed

Reach = tuple[np.ndarray, np.ndarray]  # (left, right), each (models or 1, t, n), with |A| <= left' right


def even_reach(n: int, total: float) -> Reach:
    """The reach of a form whose coefficients are all alike in size, and sum to ``total``."""
    return np.full((1, 1, n), total / n), np.full((1, 1, n), 1 / n)


def error_bound(residual: np.ndarray, reach: Reach) -> np.ndarray:
    """The bound above for each model, from R's diagonal (models, n)."""
    roots = np.sqrt(np.abs(residual))[..., None]
    return ((reach[0] @ roots) * (reach[1] @ roots)).sum((1, 2))


@dataclass(frozen=True)
class Factor:
    """F for each of a stack of samples, with R's diagonal ``residual`` (models, n)."""

    matrix: KernelRows
    pivots: np.ndarray  # (models, rank)
    residual: np.ndarray
    features: np.ndarray  # F (models, rank, n); if ``streamed``, the map from the pivots' rows of K to F
    accurate: bool  # whether the error came within the tolerance before the rank ran out
    streamed: bool = False

    @property
    def rank(self) -> int:
        return self.pivots.shape[-1]

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Ranges of rows, each with its columns of F."""
        if not self.streamed:
            yield slice(None), self.features
            return
        for start in range(0, self.residual.shape[1], _STREAMED_ROWS):
            rows = slice(start, start + _STREAMED_ROWS)
            yield rows, self.matrix.kernel.matmul(self.features, self.matrix(self.pivots, rows))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """``vectors`` (models, t, n) times F'F."""
        matmul = self.matrix.kernel.matmul
        if not self.streamed:
            return matmul(matmul(vectors, self.features.mT), self.features)
        # Results kept between the blocks would fragment the heap, so both are allocated first.
        projected, products = np.zeros((*vectors.shape[:-1], self.rank)), np.empty_like(vectors)
        for rows, features in self.blocks():
            projected += matmul(vectors[..., rows], features.mT)
        for rows, features in self.blocks():
            products[..., rows] = matmul(projected, features)
        return products


def factorise(x: np.ndarray, kernel: Kernel, reach: Reach, most_rank: int) -> Factor:
    """A factor of the kernel matrix of centred points ``x`` (models, n, d)."""
    matrix = KernelRows(x, kernel)
    # Where points are close on the kernel's scale every value is small, and the tolerance follows it.
    spread = matrix.norms.sum(1) / (x.shape[1] * min(kernel.bandwidths) ** 2)
    tolerance = TOLERANCE * np.minimum(100 * spread + 1e-3, 1)
    if x.shape[1] > _MOST_ROWS_AT_ONCE:
        return _streamed(matrix, reach, tolerance, most_rank)
    return (_in_rounds if len(x) == 1 else _one_by_one)(matrix, reach, tolerance, most_rank)


def _one_by_one(matrix: KernelRows, reach: Reach, tolerance: np.ndarray, most_rank: int) -> Factor:
    """For a grid: every model takes its worst row as the next pivot, all in step."""
    models, n = matrix.norms.shape
    each = np.arange(models)[:, None]
    features = np.empty((most_rank, models, n)).swapaxes(0, 1)  # memory beyond the rank stays untouched
    pivots, residual = np.zeros((models, most_rank), np.intp), np.ones((models, n))
    for rank in range(1, most_rank + 1):
        pivots[:, rank - 1 : rank] = chosen = residual.argmax(1)[:, None]
        largest = residual[each, chosen]
        new = (matrix(chosen) - features[each, : rank - 1, chosen] @ features[:, : rank - 1])[:, 0]
        new *= (largest > _ROUNDING) / np.sqrt(np.maximum(largest, _ROUNDING))
        features[:, rank - 1] = new
        residual -= new * new
        if accurate := largest.min() < 1e-2 and (error_bound(residual, reach) <= tolerance).all():
            break
    return Factor(matrix, pivots[:, :rank], residual, features[:, :rank], bool(accurate))


@one_blas_thread()
def _in_rounds(matrix: KernelRows, reach: Reach, tolerance: np.ndarray, most_rank: int) -> Factor:
    """For one model: LAPACK takes many pivots at once, among rows drawn where the residual is large."""
    from scipy.linalg.lapack import dpstrf, dtrtri

    n, d = matrix.x.shape[1:]
    matmul = matrix.kernel.matmul
    features, pivots, residual = np.empty((most_rank, n)), np.empty((1, most_rank), np.intp), np.ones((1, n))
    need = matrix.norms[0] + (0.3 * matrix.norms.sum() / n + 1e-300)  # at first, far rows are the hardest
    rank, accurate = 0, False
    while rank < most_rank and not accurate:
        count = min(max(16 * d * d, rank), _MOST_CANDIDATES)
        running = need.cumsum()
        candidates = running.searchsorted(np.arange(0.5, count) * (running[-1] / count))
        candidates[0] = need.argmax()
        known = features[:rank, candidates]
        block = matrix(candidates[None], candidates)[0]
        if rank:
            block -= known.T @ known
        largest = residual[0, candidates[0]]
        if largest <= _ROUNDING:
            break
        floor = max(min(tolerance[0] / 2, largest / 100), _ROUNDING / 2)
        triangle, order, taken, _ = dpstrf(block.T, tol=floor, lower=1, overwrite_a=1)
        taken = min(taken, most_rank - rank)
        if not taken:
            break
        order, new = order[:taken] - 1, features[rank : rank + taken]
        pivots[0, rank : rank + taken] = candidates[order]
        unexplained = matrix(candidates[None, order])[0]
        if rank:
            unexplained -= matmul(known[:, order].T, features[:rank], new)
        inverse = dtrtri(triangle[:taken, :taken], lower=1)[0] * _LOWER[:taken, :taken]
        matmul(inverse, unexplained, new)
        residual -= np.einsum("rn,rn->n", new, new)
        rank += taken
        if not (accurate := bool(error_bound(residual, reach)[0] <= tolerance[0])):
            need = np.sqrt(np.maximum(residual[0], 0))
    return Factor(matrix, pivots[:, :rank], residual, features[None, :rank], accurate)


def _streamed(matrix: KernelRows, reach: Reach, tolerance: np.ndarray, most_rank: int) -> Factor:
    """For one large model: take pivots from a working set, check every row, and add the worst rows."""
    n = matrix.x.shape[1]
    total = error_bound(np.ones((1, n)), reach)[0]
    working, need = np.linspace(0, n - 1, _STREAMED_ROWS).astype(np.intp), matrix.norms[0]
    while True:
        working = np.union1d(working, np.argpartition(need, -_STREAMED_ROWS)[-_STREAMED_ROWS:])
        part = KernelRows(matrix.x[:, working], matrix.kernel)
        small = _in_rounds(part, even_reach(len(working), total), tolerance / 2, most_rank)
        inverse = np.linalg.inv(np.triu(small.features[0][:, small.pivots[0]])).T
        factor = Factor(matrix, working[small.pivots], np.ones((1, n)), inverse[None], False, streamed=True)
        kept = np.empty((1, factor.rank, n)) if factor.rank * n <= _MOST_KEPT_ENTRIES else None
        for rows, features in factor.blocks():
            factor.residual[:, rows] -= np.einsum("mrn,mrn->mn", features, features)
            if kept is not None:
                kept[..., rows] = features
        accurate = bool(error_bound(factor.residual, reach)[0] <= tolerance[0])
        if accurate or not small.accurate or len(working) > _MOST_ROWS_AT_ONCE // 2:
            factor = replace(factor, accurate=accurate)
            return factor if kept is None else replace(factor, features=kept, streamed=False)
        need = np.sqrt(np.abs(factor.residual[0])) * reach[1][0].sum(0)
        need[working] = -1
        del kept
