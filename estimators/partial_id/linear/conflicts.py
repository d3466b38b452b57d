"""Data that contradict the assumptions: which inequality fails, and whether noise could explain it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfinv.errors import CfinvError
from cfinv.stats import Estimate
from estimators.partial_id.data.study import CausalStudy
from estimators.partial_id.linear.response_functions import Arm, memberships
from scm.exact.lp import Optimum, minimise, whole_numbers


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


class Violation(NamedTuple):
    """An inequality that every population obeys and a stratum breaks."""

    text: str
    pvalue: float  # it means something only for counts


def violation(study: CausalStudy, stratum: int, arms: list[Arm]) -> Violation:
    """The inequality that ``stratum`` breaks most: sum of factor * share <= ceiling."""
    members = memberships(arms)[1:]
    shares = [share for arm in arms for share in arm.shares(stratum)]
    errors = np.ones((len(members), 1), np.int64)
    if study.are_counts:
        sizes = [arm.table.units[stratum].sum() for arm in arms for _ in arm.labels]
        variances = [(p * (1 - p) + 1 / size) / size for p, size in zip(shares, sizes, strict=True)]
        errors[:, 0] = np.ceil(1000 * np.sqrt(np.divide(variances, max(variances))))
    dual = separating_factors(members, shares, errors)
    # An arm's shares sum to 1, so its commonest factor can move into the ceiling.
    edges = np.cumsum([len(arm.labels) for arm in arms])[:-1]
    sparse = np.concatenate([part - Counter(part).most_common(1)[0][0] for part in np.split(dual, edges)])
    whole = smallest_whole(sparse)
    ceiling = (whole @ members).max()
    labels = [label for arm in arms for label in arm.labels]
    text = in_words(whole, labels, shares, ceiling, study.strata[stratum])
    return Violation(text, _pvalue(study, stratum, arms, np.split(whole.astype(float), edges), ceiling))


def separating_factors(
    members: NDArray[Any], shares: Sequence[Fraction], errors: NDArray[Any]
) -> NDArray[Any]:
    """The dual solution of: minimise t, so that a population is within t ``errors`` of every share."""
    cells, types = members.shape
    unit, variables = np.eye(cells, dtype=np.int64), np.arange(types + 1 + 2 * cells)
    rows = [[members, errors, -unit, 0 * unit], [members, -errors, 0 * unit, unit], [variables < types]]
    nearest = minimise((variables == types).astype(int), np.block(rows), [*shares, *shares, 1])
    assert isinstance(nearest, Optimum)
    return np.array(nearest.dual[:-1]).reshape(2, cells).sum(axis=0)


def smallest_whole(factors: NDArray[Any]) -> NDArray[Any]:
    """The smallest integers in the same proportions."""
    whole = whole_numbers(factors)[0]
    return whole // (math.gcd(*whole) or 1)


def in_words(
    factors: NDArray[Any], labels: Sequence[str], shares: Sequence[Fraction], ceiling: int, stratum: str = ""
) -> str:
    """That the sum of factor * share is at most ``ceiling``, with the negative terms moved to the right."""
    terms: list[tuple[Any, str, Any]] = [*zip(factors, labels, shares, strict=True)]
    terms.append((-np.sign(ceiling), str(abs(ceiling)), abs(ceiling)))
    sides = [[(abs(f), label, value) for f, label, value in terms if f * sign > 0] for sign in (1, -1)]
    left, right = (
        " + ".join(label if factor == 1 else f"{factor} {label}" for factor, label, _ in side) or "0"
        for side in sides
    )
    high, low = (float(sum(factor * value for factor, _, value in side)) for side in sides)
    digits = next((d for d in range(4, 17) if f"{high:.{d}g}" != f"{low:.{d}g}"), 17)
    place = f" where {stratum}" if stratum else ""
    return f"{left} <= {right} must hold{place}, but the data give {high:.{digits}g} > {low:.{digits}g}"


def _pvalue(study: CausalStudy, stratum: int, arms: list[Arm], factors: list[Any], ceiling: int) -> float:
    """A one-sided normal test, multiplied by about the number of inequalities that might have failed."""
    mean = variance = 0.0
    for arm, values in zip(arms, factors, strict=True):
        # Half a unit joins the lowest cell, so that no arm is free of noise.
        extra = np.resize(arm.table.heaviest, len(values)) * (np.arange(len(values)) == values.argmin())
        totals = arm.table.totals[stratum].astype(float).ravel() + extra / 2
        squares = arm.table.squares[stratum].ravel() + extra**2 / 2
        own = values @ totals / totals.sum()
        mean += own
        variance += squares @ (values - own) ** 2 / totals.sum() ** 2
    instruments, k, m = study.shape
    tests = len(study.strata) * k * m * max(math.comb(instruments, 2), 1)
    tail = math.erfc((mean - ceiling) / math.sqrt(2 * variance)) / 2 if variance else 1.0
    return min(1.0, tests * tail)
