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

        Putting the estimate itself into the variance would under-cover small effects.
        """
        slope = self.first_order_variance / self.biased if self.biased > 0 else 0.0
        value = max(self.value, 0.0)
        shift = _NORMAL_QUANTILE**2 * slope / 2
        half = math.sqrt(shift**2 + _NORMAL_QUANTILE**2 * max(self.null_variance + slope * value, 0))
        half += self.error_bound
        centre = value + shift
        return Estimate(float(self.value), float(max(centre - half, 0)), float(centre + half), n)


def between_cells(gram: Gram, members: np.ndarray, products: np.ndarray) -> UStatistic:
    """The mean squared MMD over pairs of cells, from their indicators (cells, n) and those times C."""
    sizes = members.sum(1)
    same, levels = np.eye(len(sizes), dtype=bool), np.full(len(sizes), len(sizes))
    biased = pair_coefficients(same, True, levels, 0 * sizes) / np.outer(sizes, sizes)
    unbiased = pair_coefficients(same, True, levels, 1 / sizes) / np.outer(sizes, sizes)
    sums = products @ members.T
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    influence = ((biased @ products) * members).sum(0)
    influence -= (members @ influence / sizes) @ members
    return UStatistic(
        value=(unbiased * (sums - np.diag(members @ gram.diagonal))).sum(),
        biased=(biased * sums).sum(),
        null_variance=2 * (unbiased**2 * pairs).sum() * _mean_square(gram.square_trace, gram.diagonal),
        first_order_variance=4 * influence**2 @ (sizes / (sizes - 1) @ members),
        error_bound=gram.error(((np.abs(unbiased) @ members)[None], members[None])),
    )


def between_pairs(gram: Gram, members: np.ndarray, products: np.ndarray) -> np.ndarray:
    """The unbiased squared MMD between each two cells, as a matrix."""
    sizes = members.sum(1)
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    means = (products @ members.T - np.diag(members @ gram.diagonal)) / pairs
    return means.diagonal()[:, None] + means.diagonal() - 2 * means


def hsic(gram: Gram, features: np.ndarray) -> UStatistic:
    """The unbiased HSIC (Song et al., 2012), from Z's centred features (t, n)."""
    n = features.shape[1]
    diagonal = (features**2).sum(0)
    lengths = np.sqrt(diagonal)[None, None]
    influence = (features * gram.times(features)).sum(0)
    traces = gram.diagonal.sum() * diagonal.sum()
    self_pairs = n / (n - 2) * gram.diagonal @ diagonal - traces / ((n - 1) * (n - 2))
    of_z = _mean_square(((features @ features.T) ** 2).sum(), diagonal)
    return UStatistic(
        value=(influence.sum() - self_pairs) / (n * (n - 3)),
        biased=influence.sum() / n**2,
        null_variance=2 * of_z * _mean_square(gram.square_trace, gram.diagonal) / (n * (n - 3)),
        first_order_variance=4 * influence.var(ddof=1) / float(n) ** 3,
        error_bound=gram.error((lengths / (n * (n - 3)), lengths)),
    )


def _mean_square(square_trace: float, diagonal: np.ndarray) -> float:
    """The mean squared entry off a matrix's diagonal."""
    return float((square_trace - diagonal @ diagonal) / (len(diagonal) * (len(diagonal) - 1)))
