"""A sample's contingency table, with what sampling noise allows each cell to be."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cfinv.stats import clopper_pearson
from scm.core.noise import as_rational


def exact(number: Any) -> Fraction:
    """A user's number as a fraction: 0.1 is 1/10."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    return as_rational(float(number))


@dataclass(frozen=True)
class ContingencyTable:
    """Arrays over [stratum, arm, x, y]. Each arm of each stratum is a sample of its own.

    A trial's arms are the levels of the cause, and its x axis has length 1. An observational study has one
    arm, or one for each level of its instrument.
    """

    totals: NDArray[Any]  # the exact sum of the units' weights
    units: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of their squared weights
    heaviest: NDArray[np.float64]  # the most that one unit weighs, for each y

    def map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        """The table with ``change`` applied to each array. The y axis must stay last."""
        return type(self)(change(self.totals), change(self.units), change(self.squares), self.heaviest)

    def by_cause(self) -> Self:
        """A one-armed sample laid out as a trial."""
        return self.map(lambda cells: cells.swapaxes(1, 2))

    def regroup(self, targets: NDArray[np.int64]) -> Self:
        """Add stratum i to the new stratum ``targets[i]``, or leave it out where that is -1."""

        def add(cells: NDArray[Any]) -> NDArray[Any]:
            sums = np.zeros((targets.max() + 1, *cells.shape[1:]), cells.dtype)
            np.add.at(sums, targets[targets >= 0], cells[targets >= 0])
            return sums

        return self.map(add)

    def reweigh(self, factors: NDArray[Any]) -> Self:
        """Multiply the weight of each unit by the exact factor for its y."""
        floats = factors.astype(float)
        return type(self)(self.totals * factors, self.units, self.squares * floats**2, self.heaviest * floats)

    def draw(self, rng: np.random.Generator, draws: int) -> NDArray[np.float64]:
        """Plausible totals [x, y, arm, draw, stratum]: gamma variables with each cell's mean and variance."""
        shape, scale = _gamma(self.totals.astype(float), self.squares)
        order = (2, 3, 1, 0)
        shape, scale = shape.transpose(order)[..., None, :], scale.transpose(order)[..., None, :]
        return rng.standard_gamma(shape, (*shape.shape[:3], draws, shape.shape[4])) * scale

    def lower_limits(self, within: tuple[int, ...], tail: float, complement: bool = False) -> NDArray[Any]:
        """One-sided limits on each cell's share of the axes ``within``, or on the share of all the others.

        These are Clopper and Pearson's limits when weights are equal: the other side gets one more unit, at
        the heaviest weight. Unequal weights enter through gamma variables with the same mean and variance.
        """
        own = np.array([self.totals.astype(float), self.squares])
        rest = own.sum(axis=tuple(axis + 1 for axis in within), keepdims=True) - own
        extra = self.heaviest if complement else self.heaviest.max()
        own, rest = (rest, own) if complement else (own, rest)
        own_shape, own_scale = _gamma(*own)
        rest_shape, rest_scale = _gamma(rest[0] + extra, rest[1] + extra**2)
        share, _ = clopper_pearson(own_shape, own_shape + rest_shape - 1, tail)  # which adds that unit back
        return share * own_scale / (share * own_scale + (1 - share) * rest_scale)


def _gamma(mean: NDArray[Any], variance: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The shape and scale of a gamma law; the shape is 0 for an empty cell."""
    scale = np.divide(variance, mean, out=np.ones_like(mean), where=(mean > 0) & (variance > 0))
    return np.maximum(mean, 0) / scale, scale
