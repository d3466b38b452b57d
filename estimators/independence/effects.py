"""Unbiased effect sizes, with intervals that hold near independence as well as far from it."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from cfinv.stats import Estimate
from estimators.independence.gram import Gram
from estimators.kernel.contrasts import pair_coefficients

_NORMAL_QUANTILE = 1.959963984540054


@dataclass(frozen=True)
class UStatistic:
    """A U-statistic of order two. At a true value m its variance is null_variance + m * slope.

    The slope is estimated by first_order_variance / biased. Independent strata add, field by field.
    """

    value: float
    biased: float
    null_variance: float
    first_order_variance: float
    error_bound: float  # of the low-rank factor

    @staticmethod
    def total(effects: list["UStatistic"], scale: float = 1.0) -> "UStatistic":
        sums = np.sum([astuple(effect) for effect in effects], axis=0)
        return UStatistic(*(sums * scale ** np.array([1, 1, 2, 2, 1])).tolist())

    def estimate(self, n: int) -> Estimate:
        """The interval holds every m >= 0 within 1.96 of its own standard deviations, as Wilson's does.

        Putting the estimate itself into the variance would under-cover small effects. An estimate below 0
        is the interval's lower end.
        """
        slope = self.first_order_variance / self.biased if self.biased > 0 else 0.0
        value = max(self.value, 0.0)
        shift = _NORMAL_QUANTILE**2 * slope / 2
        half = math.sqrt(shift**2 + _NORMAL_QUANTILE**2 * max(self.null_variance + slope * value, 0))
        half += self.error_bound
        centre = value + shift
        lower = min(max(centre - half, 0), self.value)
        return Estimate(float(self.value), float(lower), float(centre + half), n)


class CellProducts:
    """The sums of C over pairs of cells, from which every squared MMD between cells follows."""

    def __init__(self, gram: Gram, cells: np.ndarray) -> None:
        self.sizes = sizes = np.bincount(cells).astype(float)
        self.sums, columns = gram.cell_products(cells)
        self._diagonals, self._roots = (
            np.bincount(cells, each) for each in (gram.diagonal, gram.residual_roots)
        )
        self._mean_square = _mean_square(gram.square_trace, gram.diagonal)
        biased = _coefficients(sizes, 0 * sizes)
        influence, own, self._squares = np.empty(len(cells)), np.empty(len(cells)), np.zeros(len(sizes))
        for rows, products in columns:
            influence[rows] = np.einsum("ng,gn->n", biased[cells[rows]], products)
            own[rows] = products[cells[rows], np.arange(products.shape[1])]
            self._squares += np.vecdot(products, products)
        self._scatter, self._own_scatter = (
            np.bincount(cells, (each - (np.bincount(cells, each) / sizes)[cells]) ** 2)
            for each in (influence, own)
        )

    def overall(self) -> UStatistic:
        """The mean squared MMD over pairs of cells."""
        return self._effect(self.sizes, self.sums, self._diagonals, self._roots, self._scatter)

    def against_rest(self) -> list[UStatistic]:
        """Each cell's squared MMD from all other rows. C is centred, so their sums are its own, negated."""
        effects = []
        for cell, (own, scatter) in enumerate(zip(self.sums.diagonal(), self._own_scatter, strict=True)):
            sizes, diagonals, roots = (
                np.array([each[cell], each.sum() - each[cell]])
                for each in (self.sizes, self._diagonals, self._roots)
            )
            scale = (1 / sizes).sum()
            scatters = np.array([scatter, max(self._squares[cell] - scatter - own**2 * scale, 0)])
            sums = own * np.array([[1, -1], [-1, 1]])
            effects.append(self._effect(sizes, sums, diagonals, roots, scatters * (scale / sizes) ** 2))
        return effects

    def pairs(self) -> np.ndarray:
        """The unbiased squared MMD between each two cells, as a matrix."""
        means = (self.sums - np.diag(self._diagonals)) / _pairs_of_rows(self.sizes)
        return means.diagonal()[:, None] + means.diagonal() - 2 * means

    def _effect(
        self,
        sizes: np.ndarray,
        sums: np.ndarray,
        diagonals: np.ndarray,
        roots: np.ndarray,
        scatter: np.ndarray,
    ) -> UStatistic:
        """``scatter`` is each cell's sum of squared deviations of its rows' influence."""
        unbiased = _coefficients(sizes, 1 / sizes)
        return UStatistic(
            value=(unbiased * (sums - np.diag(diagonals))).sum(),
            biased=(_coefficients(sizes, 0 * sizes) * sums).sum(),
            null_variance=2 * (unbiased**2 * _pairs_of_rows(sizes)).sum() * self._mean_square,
            first_order_variance=4 * scatter @ (sizes / (sizes - 1)),
            error_bound=roots @ np.abs(unbiased) @ roots,
        )


def _coefficients(sizes: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    same, levels = np.eye(len(sizes), dtype=bool), np.full(len(sizes), len(sizes))
    return pair_coefficients(same, True, levels, diagonal) / np.outer(sizes, sizes)


def _pairs_of_rows(sizes: np.ndarray) -> np.ndarray:
    return np.outer(sizes, sizes) - np.diag(sizes)


def hsic(gram: Gram, features: np.ndarray) -> UStatistic:
    """The unbiased HSIC (Song et al., 2012), from Z's centred features (t, n)."""
    n = features.shape[1]
    diagonal = (features**2).sum(0)
    influence = (features * gram.times(features)).sum(0)
    traces = gram.diagonal.sum() * diagonal.sum()
    self_pairs = n / (n - 2) * gram.diagonal @ diagonal - traces / ((n - 1) * (n - 2))
    of_z = _mean_square(((features @ features.T) ** 2).sum(), diagonal)
    return UStatistic(
        value=(influence.sum() - self_pairs) / (n * (n - 3)),
        biased=influence.sum() / n**2,
        null_variance=2 * of_z * _mean_square(gram.square_trace, gram.diagonal) / (n * (n - 3)),
        first_order_variance=4 * influence.var(ddof=1) / float(n) ** 3,
        error_bound=(np.sqrt(diagonal) @ gram.residual_roots) ** 2 / (n * (n - 3)),
    )


def _mean_square(square_trace: float, diagonal: np.ndarray) -> float:
    """The mean squared entry off a matrix's diagonal."""
    return float((square_trace - diagonal @ diagonal) / (len(diagonal) * (len(diagonal) - 1)))
