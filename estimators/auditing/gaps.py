"""The demographic-parity and equalised-odds gaps, and how large a gap the data could have shown."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cfinv.errors import CfinvError
from cfinv.levels import Levels
from cfinv.stats import Estimate, clopper_pearson
from estimators.auditing.means import FEW_ROWS, correlations, rows_by_code, sampled_mean
from estimators.independence.sampling import Sampling

GROSS_GAP = 0.5
POWER = 0.8


@dataclass(frozen=True)
class Gap(Estimate):
    """The largest difference that the data support between two levels of Z, in the rate of one decision.

    The interval is for the largest true difference between any two levels, so one small group can raise its
    upper end.

    Attributes:
        name: "demographic parity" or "equalised odds".
        decision: The decision whose rate differs.
        y: The label within which it does.
        highest: The level with the higher rate.
        lowest: The level with the lower rate.
        between: The gap between those two levels alone. Its interval allows for having picked them.
        largest_observed: The largest difference in the data, however few rows it rests on.
    """

    name: str
    decision: str
    y: str | None
    highest: str
    lowest: str
    between: Estimate
    largest_observed: float


class _Differences(NamedTuple):
    """For each comparison, one level's mean less another's, and the distances to its limits."""

    value: np.ndarray
    below: np.ndarray  # widened by Bonferroni's rule, for the number that the largest was picked from
    above: np.ndarray  # not widened: the largest upper limit is at least that of the largest true difference
    widened_above: np.ndarray

    @property
    def lower(self) -> np.ndarray:
        return self.value - self.below

    @property
    def upper(self) -> np.ndarray:
        return self.value + self.above


class _Stratum(NamedTuple):
    label: int
    rows: np.ndarray
    levels: np.ndarray  # those that occur
    cells: np.ndarray  # each row's position among them
    decided: np.ndarray  # the decisions whose rates are compared


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Every ordered pair of levels of Z, for each decision, within each label of ``y`` or among all rows.

    The limits of two rates are combined as in Newcombe's method. Each end misses with probability alpha / 2.
    ``earlier`` holds a baseline's decisions on the same rows, with the same names.
    """

    decisions: Levels
    z: Levels
    y: Levels | None
    sampling: Sampling
    alpha: float = 0.05
    earlier: np.ndarray | None = None

    @cached_property
    def gap(self) -> Gap:
        """The gap between the two levels whose difference is the largest supported one.

        That is the largest between sizeable groups, among the significant ones if there are any. A small
        group counts only if it has the highest lower limit of all.
        """
        found, (labels, decisions, high, low) = self._own, self._places

        def between(at: np.intp) -> np.ndarray:
            return np.isin(high, [high[at], low[at]]) & np.isin(low, [high[at], low[at]])

        best = np.where(found.value >= 0, found.lower, -np.inf).argmax()
        counted = np.minimum(self.sizes[labels, high], self.sizes[labels, low]) >= FEW_ROWS
        if not counted.any():
            counted = between(best)
        counted[best] |= found.lower[best] > 0
        is_supported = counted & ((found.lower > 0) | (found.lower[best] <= 0))
        first = np.where(is_supported, found.value, -np.inf).argmax()
        two, is_theirs = [high[first], low[first]], between(first)
        at = np.where(is_theirs & counted, found.value, -np.inf).argmax()
        value, rows = float(found.value[at]), len(self.z.codes)
        most = (found.value + found.widened_above)[is_theirs].max() if self.sizes[:, two].all() else 1
        lower, upper = np.clip([found.lower[is_theirs].max(), most], 0, 1).tolist()
        return Gap(
            value,
            *self._limits(found),
            rows,
            name="demographic parity" if self.y is None else "equalised odds",
            decision=self.decisions.names[decisions[at]],
            y=self.y.names[labels[at]] if self.y else None,
            highest=self.z.names[high[at]],
            lowest=self.z.names[low[at]],
            between=Estimate(value, lower, upper, int(np.isin(self.z.codes, two).sum())),
            largest_observed=float(found.value.max()),
        )

    def rows_to_settle(self, limit: float, without_gaps: bool = False) -> int | None:
        """About how many rows would put the interval on one side of ``limit``, if the rates stayed the same.

        ``without_gaps`` supposes instead that they would turn out equal. None if no number would, as
        when a cell is empty or the gap is the limit itself.
        """
        found = self._own
        excess = found.value * (not without_gaps) - limit
        if (over := excess > 1e-9).any():
            growth = (found.below[over] / excess[over]).min() ** 2
        elif self.sizes.all() and excess.max() < -1e-9:
            growth = (found.above / -excess).max() ** 2
        else:
            return None
        rows = max(growth, 1) * len(self.z.codes)
        step = 10 ** max(math.floor(math.log10(rows)) - 1, 0)
        return math.ceil(rows / step) * step

    def change(self, value: float) -> Estimate:
        """The gap less the baseline's, whose estimate is ``value``, with an interval that is paired by row.

        The gap cannot have grown by more than its own largest difference has, nor by more than that one now
        exceeds the baseline's gap. Which is the largest is unknown, so every comparison is tried.
        """
        new, old = self._own, self._differences(self.earlier)
        paired = self._differences(self.decisions.codes, self.earlier)

        def most_growth(now: _Differences, before: _Differences, changed: _Differences) -> float:
            if not self.sizes.all():
                return 1 - self._limits(before)[0]
            best = before.lower.argmax()
            unpaired = now.value - before.value[best] + np.hypot(now.above, before.below[best])
            return float(np.minimum(changed.upper, np.minimum(unpaired, now.upper)).max())

        upper = most_growth(new, old, paired)
        lower = -most_growth(old, new, self._differences(self.earlier, self.decisions.codes))
        return Estimate(value, max(min(lower, value), -1.0), min(max(upper, value), 1.0), len(self.z.codes))

    @cached_property
    def sizes(self) -> np.ndarray:
        return effective_sizes(z=self.z, y=self.y, sampling=self.sampling)

    def _limits(self, found: _Differences) -> tuple[float, float]:
        """Those of the largest true difference. An empty cell could hide any."""
        upper = min(float(found.upper.max()), 1.0) if self.sizes.all() else 1.0
        return max(float(found.lower.max()), 0.0), upper

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.zeros_like(self.z.codes) if self.y is None else self.y.codes

    @cached_property
    def _own(self) -> _Differences:
        return self._differences(self.decisions.codes)

    @cached_property
    def _strata(self) -> list[_Stratum]:
        strata = []
        for label, rows in enumerate(rows_by_code(self._labels, len(self.sizes))):
            levels, cells = np.unique(self.z.codes[rows], return_inverse=True)
            made = [each[rows] for each in (self.decisions.codes, self.earlier) if each is not None]
            decided = np.array([1]) if len(self.decisions.names) == 2 else np.unique(made)
            strata += [_Stratum(label, rows, levels, cells, decided)] * (len(levels) > 1)
        if not strata:
            raise CfinvError(f"nothing to compare: no label occurs in two groups of {self.z.column!r}")
        return strata

    @cached_property
    def _places(self) -> np.ndarray:
        """The label, the decision and the two levels of each comparison."""
        places = []
        for label, _, levels, _, decided in self._strata:
            high, low = (levels[each] for each in _ordered_pairs(len(levels)))
            places.append(np.reshape(np.broadcast_arrays(label, decided[:, None], high, low), (4, -1)))
        return np.hstack(places)

    def _differences(self, decisions: np.ndarray | None, less: np.ndarray | None = None) -> _Differences:
        """Those in the rates of ``decisions``, or in how those rates exceed the rates of ``less``."""
        assert decisions is not None
        tails = np.array([self.alpha / 2, self.alpha / self._places.shape[1]])
        found = []
        for stratum in self._strata:
            rows, (high, low) = stratum.rows, _ordered_pairs(len(stratum.levels))
            sampling = self.sampling.take(rows)
            for decision in stratum.decided:
                values = decisions[rows] == decision
                values = values if less is None else 1.0 * values - (less[rows] == decision)
                means, below, above = _cell_means(values, stratum.cells, sampling, tails)
                rho = correlations(values, stratum.cells, sampling)[high, low] if sampling.is_clustered else 0
                down, up = (
                    np.sqrt((a**2 + b**2 - 2 * rho * a * b).clip(0))
                    for a, b in ((below[:, high], above[:, low]), (above[:, high], below[:, low]))
                )
                found.append([means[high] - means[low], down[1], *up])
        return _Differences(*np.hstack(found))


def _ordered_pairs(count: int) -> tuple[np.ndarray, ...]:
    return np.nonzero(~np.eye(count, dtype=bool))


def _cell_means(
    values: np.ndarray, cells: np.ndarray, sampling: Sampling, tails: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's mean of a mask or of changes in one, and the distances (tails, cells) to its limits."""
    if sampling.is_simple and values.dtype == bool:
        hits, rows = np.bincount(cells, values), np.bincount(cells)
        means, (lower, upper) = hits / rows, np.stack([clopper_pearson(hits, rows, t) for t in tails], 1)
    else:
        limits = (0 if values.dtype == bool else -1, 1)
        members = [(values[rows], sampling.take(rows)) for rows in rows_by_code(cells, cells.max() + 1)]
        found = [[sampled_mean(*each, limits, 1 - 2 * tail) for each in members] for tail in tails]
        means = np.array([each.value for each in found[0]])
        lower = np.array([[each.lower for each in some] for some in found])
        upper = np.array([[each.upper for each in some] for some in found])
    return means, means - lower, upper - means


def effective_sizes(*, z: Levels, y: Levels | None, sampling: Sampling) -> np.ndarray:
    """The rows in each (label, level) cell, or under weights or clusters how many they are surely worth."""
    shape = len(y.names) if y else 1, len(z.names)
    cells = z.codes if y is None else y.codes * shape[1] + z.codes
    if sampling.is_simple:
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    sizes = [sampling.take(rows).effective_size for rows in rows_by_code(cells, math.prod(shape))]
    return np.reshape(sizes, shape)


def detectable_gaps(sizes: np.ndarray, alpha: float) -> np.ndarray:
    """For each (label, level) cell, the gap from the rest of its label that would show four times in five.

    This is the normal approximation for two proportions near 1/2, where gaps are hardest to see, at the level
    ``alpha`` divided among the comparisons. It is 1 where even that gap could be missed.
    """
    comparisons = sizes.size if sizes.shape[1] > 2 else len(sizes)
    deviations = NormalDist().inv_cdf(1 - alpha / 2 / comparisons) + NormalDist().inv_cdf(POWER)
    with np.errstate(divide="ignore"):
        return np.minimum(deviations / 2 * np.sqrt(1 / sizes + 1 / (sizes.sum(1, keepdims=True) - sizes)), 1)
