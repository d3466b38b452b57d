"""Point estimates that travel with their interval and their count."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Estimate:
    """A value with its interval and its count. What is undefined is NaN.

    Attributes:
        value: The point estimate.
        lower: The lower end of its interval, by default a 95% confidence interval.
        upper: The upper end.
        n: How many observations it rests on.
    """

    value: float
    lower: float
    upper: float
    n: int

    def __format__(self, spec: str) -> str:
        spec = spec or ".3g"
        if math.isnan(self.value):
            return "undefined"
        interval = "" if math.isnan(self.lower) else f" [{self.lower:{spec}}, {self.upper:{spec}}]"
        return f"{self.value:{spec}}{interval}"

    def __str__(self) -> str:
        return format(self)


@dataclass(frozen=True)
class FlipRate(Estimate):
    """A share of rows whose predicted label changes. ``among`` names the rows that it is a share of."""

    among: str


def clopper_pearson(successes: ArrayLike, n: ArrayLike, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper limits of binomial shares, each missing with probability ``tail`` at most."""
    from scipy.special import betaincinv

    hits = np.asarray(successes, dtype=float)
    misses = n - hits
    lower = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    return lower, np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1)


def proportion(successes: float, n: int, confidence: float = 0.95) -> Estimate:
    """A share of independent trials with the Clopper-Pearson interval, which never under-covers."""
    if n == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    lower, upper = clopper_pearson(successes, n, (1 - confidence) / 2)
    return Estimate(float(successes / n), float(lower), float(upper), int(n))


def share(happened: np.ndarray) -> Estimate:
    """``proportion`` of a mask."""
    return proportion(int(happened.sum()), len(happened))


def flip_rate(
    before: np.ndarray, after: np.ndarray, among: str, weights: np.ndarray | None = None
) -> FlipRate:
    """The share of rows whose label ``before`` (n,) changes under any edit in ``after`` (edits, n).

    Weighted rows stand for a distribution and not for independent trials, so they get no interval.
    """
    flipped = (np.atleast_2d(after) != before).any(0)
    if weights is None:
        return FlipRate(**vars(share(flipped)), among=among)
    return FlipRate(float(np.average(flipped, weights=weights)), math.nan, math.nan, len(flipped), among)


def probability_change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The total variation distance between probabilities (..., labels); for two, the absolute change."""
    return np.abs(after - before).sum(-1) / 2


def mean(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of independent values with Student's t interval, which needs two values or more."""
    from scipy.special import stdtrit

    sample = np.asarray(values, dtype=float).ravel()
    n = len(sample)
    centre = float(sample.mean()) if n else math.nan
    half = stdtrit(n - 1, (1 + confidence) / 2) * sample.std(ddof=1) / math.sqrt(n) if n > 1 else math.nan
    return Estimate(centre, float(centre - half), float(centre + half), n)


def mean_share(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """``mean`` for values that lie in [0, 1], so that the interval does too."""
    estimate = mean(values, confidence)
    lower, upper = np.clip([estimate.lower, estimate.upper], 0, 1).tolist()
    return Estimate(estimate.value, lower, upper, estimate.n)
