"""Point estimates that travel with their interval and their count."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Estimate:
    """A value from ``n`` observations with a confidence interval. What is undefined is NaN."""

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


def proportion(successes: float, n: int, confidence: float = 0.95) -> Estimate:
    """A share of independent trials with the Clopper-Pearson interval, which never under-covers."""
    from scipy.special import betaincinv

    if n == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    tail = (1 - confidence) / 2
    lower = betaincinv(successes, n - successes + 1, tail) if successes > 0 else 0.0
    upper = betaincinv(successes + 1, n - successes, 1 - tail) if successes < n else 1.0
    return Estimate(float(successes / n), float(lower), float(upper), int(n))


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
