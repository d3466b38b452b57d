"""Data that contradict the assumptions: which inequality fails, and whether noise could explain it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfinv.errors import CfinvError
from cfinv.stats import Estimate
from estimators.partial_id.data.study import CausalStudy
from estimators.partial_id.linear.response_functions import Arm, memberships
from scm.exact.lp import Optimum, minimise


class ContradictionError(CfinvError):
    """No population has these tables and meets the assumptions.

    Attributes:
        noise_could_explain: whether sampling noise could be the cause; None if the tables hold shares, which
            carry no sample size.
        limits: where it could, each quantity's confidence limits, which stay valid.
    """

    def __init__(
        self,
        message: str,
        noise_could_explain: bool | None = None,
        limits: Mapping[str, Estimate] | None = None,
    ) -> None:
        super().__init__(message)
        self.noise_could_explain, self.limits = noise_could_explain, limits


@dataclass(frozen=True)
class Violation:
    """An inequality that every population obeys and a stratum breaks: sum of factor * share <= ceiling."""

    study: CausalStudy
    stratum: int
    terms: list[tuple[Arm, NDArray[Any]]]
    ceiling: int

    def __str__(self) -> str:
        sides: list[list[tuple[int, str, Fraction]]] = [[], []]
        for arm, factors in self.terms:
            for factor, label, share in zip(
                factors, arm.labels, arm.shares(self.study, self.stratum), strict=True
            ):
                if factor:
                    sides[factor < 0].append((abs(factor), label, share))
        if self.ceiling:
            sides[self.ceiling > 0].append((1, str(abs(self.ceiling)), Fraction(abs(self.ceiling))))
        left, right = (
            " + ".join(label if factor == 1 else f"{factor} {label}" for factor, label, _ in side) or "0"
            for side in sides
        )
        high, low = (float(sum(factor * share for factor, _, share in side)) for side in sides)
        digits = next((d for d in range(4, 17) if f"{high:.{d}g}" != f"{low:.{d}g}"), 17)
        place = f" where {label}" if (label := self.study.strata[self.stratum]) else ""
        return f"{left} <= {right} must hold{place}, but the data give {high:.{digits}g} > {low:.{digits}g}"

    @property
    def pvalue(self) -> float:
        """A one-sided normal test, multiplied by about the number of inequalities that might have failed."""
        study = self.study
        moments = (_mean_and_variance(study, self.stratum, *term) for term in self.terms)
        mean, variance = map(sum, zip(*moments, strict=True))
        arms, k, m = study.shape
        tests = len(study.strata) * k * m * max(math.comb(arms, 2), 1)
        tail = math.erfc((mean - self.ceiling) / math.sqrt(2 * variance)) / 2 if variance else 1.0
        return min(1.0, tests * tail)


def _mean_and_variance(
    study: CausalStudy, stratum: int, arm: Arm, factors: NDArray[Any]
) -> tuple[float, float]:
    """Of an arm's part of an inequality. Half a unit joins the lowest cell, so no arm is free of noise."""
    table, values = study.samples[arm.sample], factors.astype(float)
    totals, squares = (
        cells[stratum, arm.index].astype(float).ravel() for cells in (table.totals, table.squares)
    )
    extra = np.resize(table.heaviest, len(totals)) * (np.arange(len(totals)) == values.argmin())
    totals, squares = totals + extra / 2, squares + extra**2 / 2
    mean = values @ totals / totals.sum()
    return mean, squares @ (values - mean) ** 2 / totals.sum() ** 2


def violation(study: CausalStudy, stratum: int, arms: list[Arm]) -> Violation:
    """The inequality that ``stratum`` breaks most.

    It is the dual solution of: minimise t, so that a population is within t standard errors of every share.
    """
    members = memberships(arms)[1:]
    shares = [share for arm in arms for share in arm.shares(study, stratum)]
    cells, types = members.shape
    errors = np.ones((cells, 1), np.int64)
    if study.are_counts:
        sizes = [
            study.samples[arm.sample].units[stratum, arm.index].sum() for arm in arms for _ in arm.labels
        ]
        variances = [
            (share * (1 - share) + 1 / size) / size for share, size in zip(shares, sizes, strict=True)
        ]
        errors[:, 0] = np.ceil(1000 * np.sqrt(np.divide(variances, max(variances))))
    unit, variables = np.eye(cells, dtype=np.int64), np.arange(types + 1 + 2 * cells)
    rows = [[members, errors, -unit, 0 * unit], [members, -errors, 0 * unit, unit], [variables < types]]
    nearest = minimise((variables == types).astype(int), np.block(rows), [*shares, *shares, 1])
    assert isinstance(nearest, Optimum)
    dual = np.array(nearest.dual[:-1]).reshape(2, cells).sum(axis=0)
    # An arm's shares sum to 1, so its commonest factor can move into the ceiling.
    edges = np.cumsum([len(arm.labels) for arm in arms])[:-1]
    sparse = np.concatenate([part - Counter(part).most_common(1)[0][0] for part in np.split(dual, edges)])
    whole = np.array([int(factor) for factor in sparse * math.lcm(*(f.denominator for f in sparse))], object)
    whole //= math.gcd(*whole)
    terms = list(zip(arms, np.split(whole, edges), strict=True))
    return Violation(study, stratum, terms, (whole @ members).max())
