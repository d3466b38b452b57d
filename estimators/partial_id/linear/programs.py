"""The populations that agree with a study, and the least and greatest value of an estimand among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfinv.progress import progress
from estimators.partial_id.data.study import CausalStudy
from estimators.partial_id.linear.response_functions import Arm, filled, memberships
from scm.exact.lp import Optimum, Polytope


class Estimand(NamedTuple):
    """E[numerator] / E[denominator], each exact over [arm, type], or [1, type] if the arm is irrelevant.

    The numerator is 0 wherever the denominator is. Without a denominator, the estimand is a plain mean.
    """

    numerator: NDArray[Any]
    denominator: NDArray[Any] | None = None


class Extreme(NamedTuple):
    """The two means of an estimand in one population, which is {type: share} in each stratum."""

    numerator: Fraction
    denominator: Fraction
    shares: list[dict[int, Fraction]]

    @property
    def value(self) -> Fraction:
        return self.numerator / self.denominator


@dataclass(frozen=True, eq=False)
class StratumPolytope:
    """The shares of the ``types`` are the polytope's first variables, and ``slacks`` more follow."""

    polytope: Polytope
    types: int
    slacks: int
    arm_weights: Sequence[Fraction]

    def minimise(self, cost: NDArray[Any] | int) -> dict[int, Fraction] | None:
        padded = np.zeros(self.types + self.slacks, object)
        padded[: self.types] = cost
        found = self.polytope.minimise(padded)
        if not isinstance(found, Optimum):
            return None
        return {t: found.primal[t] for t in found.support if t < self.types}


@dataclass(frozen=True)
class Populations:
    """Mixtures of strata. Weights of strata or arms that sum to less than 1 are lower limits."""

    strata: Sequence[StratumPolytope]
    weights: Sequence[Fraction]

    def impossible_strata(self) -> list[int]:
        """The positions of the strata that no population matches."""
        impossible = {stratum for stratum in set(self.strata) if stratum.minimise(0) is None}
        return [position for position, stratum in enumerate(self.strata) if stratum in impossible]

    def extremes(self, estimand: Estimand) -> tuple[Extreme, Extreme] | None:
        """The populations with the least and the greatest value, or None if its denominator is always 0."""
        if estimand.denominator is None:
            estimand = Estimand(estimand.numerator, np.ones_like(estimand.numerator))
        else:
            start = self._least(estimand, 0, -1)
            if not start.denominator:
                return None
            if start.denominator != self._least(estimand, 0, 1).denominator:
                return self._improve(estimand, start, 1), self._improve(estimand, start, -1)
        return self._least(estimand, 1, 0), self._least(estimand, -1, 0)

    def _improve(self, estimand: Estimand, best: Extreme, sign: int) -> Extreme:
        """Dinkelbach's method: n/d is the least ratio once d * numerator - n * denominator is never < 0."""
        while True:
            n, d = best.value.as_integer_ratio()
            found = self._least(estimand, sign * d, -sign * n)
            if sign * (d * found.numerator - n * found.denominator) >= 0:
                return best
            best = found

    def _least(self, estimand: Estimand, *factors: int) -> Extreme:
        """The population that minimises factors[0] * E[numerator] + factors[1] * E[denominator]."""
        parts = np.array(estimand, object)
        means, shares = {}, {}
        distinct = dict.fromkeys(self.strata)
        for stratum in progress(distinct, "strata") if len(distinct) > 1 else distinct:
            scale, by_type = _mix(stratum.arm_weights, parts, factors)
            shares[stratum] = stratum.minimise(factors[0] * by_type[0] + factors[1] * by_type[1]) or {}
            sums = (
                sum(share * part[t] for t, share in shares[stratum].items() if part[t]) for part in by_type
            )
            means[stratum] = [Fraction(total, scale) for total in sums]
        by_stratum = np.array([means[stratum] for stratum in self.strata], object)
        scale, totals = _mix(self.weights, by_stratum.T[..., None], factors)
        numerator, denominator = totals[:, 0] / scale
        return Extreme(numerator, denominator, [shares[stratum] for stratum in self.strata])


def _mix(
    weights: Sequence[Fraction], parts: NDArray[Any], factors: Sequence[int]
) -> tuple[int, NDArray[Any]]:
    """A scale, and that multiple of the weighted mean of ``parts[part, option, column]`` over the options.

    Weights that are only lower limits leave some over. It goes to the option that costs least.
    """
    if parts.shape[1] == 1:
        return 1, parts[:, 0]
    scale = math.lcm(*(weight.denominator for weight in weights))
    whole = np.array([int(weight * scale) for weight in weights], object)
    mixed = (parts * whole[:, None]).sum(axis=1)
    if left_over := scale - whole.sum():
        cheapest = (factors[0] * parts[0] + factors[1] * parts[1]).argmin(axis=0)
        mixed += left_over * parts[:, cheapest, np.arange(len(cheapest))]
    return scale, mixed


def matching_populations(study: CausalStudy, arms: Sequence[Arm]) -> Populations:
    """The populations that have exactly the study's shares, over its populated strata."""
    sizes = study.population.totals[study.populated].sum(axis=(2, 3))
    built: dict[object, StratumPolytope] = {}  # thin strata often have the same table
    strata, types, total = [], arms[0].members.shape[1], sizes.sum()
    for stratum, row in zip(study.populated, sizes, strict=True):
        used = filled(arms, stratum)
        shares = [share for arm in used for share in arm.shares(stratum)]
        arm_weights = [Fraction(size, row.sum()) for size in row]
        key = (*map(id, used), *shares, *arm_weights)
        if key not in built:
            built[key] = StratumPolytope(Polytope(memberships(used), [1, *shares]), types, 0, arm_weights)
        strata.append(built[key])
    return Populations(strata, [Fraction(size, total) for size in sizes.sum(axis=1)])
