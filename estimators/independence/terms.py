"""The terms that a test's statistic sums, each with its own null distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from estimators.independence.effects import UStatistic
from estimators.independence.nulls import asymptotic_pvalue, permutation_pvalue, scaled_cumulants


@dataclass(frozen=True)
class StatisticTerm:
    """One cell against the rest of its label, or all of a label's cells.

    Its null distribution is given by draws or by three cumulants. With both, the larger p-value counts.
    """

    statistic: float
    effect: UStatistic
    draws: np.ndarray | None = None
    cumulants: np.ndarray | None = None

    @staticmethod
    def total(terms: list["StatisticTerm"], effect: UStatistic) -> "StatisticTerm":
        draws, cumulants = (
            None if nulls[0] is None else np.sum(nulls, axis=0)
            for nulls in zip(*((term.draws, term.cumulants) for term in terms), strict=True)
        )
        return StatisticTerm(sum(term.statistic for term in terms), effect, draws, cumulants)

    def times(self, weight: float) -> "StatisticTerm":
        return StatisticTerm(
            self.statistic * weight,
            self.effect,
            None if self.draws is None else self.draws * weight,
            None if self.cumulants is None else scaled_cumulants(self.cumulants, weight),
        )

    @property
    def pvalue(self) -> float:
        return max(
            0.0 if self.draws is None else permutation_pvalue(self.statistic, self.draws),
            0.0 if self.cumulants is None else asymptotic_pvalue(self.statistic, *self.cumulants),
        )


@dataclass(frozen=True)
class LabelTerms:
    """A label's share of the statistic, and its cells' if there are more than two."""

    whole: StatisticTerm
    cells: list[StatisticTerm]
    spread: float  # the statistic's standard deviation over all permutations; 0 if it is mere rounding
    pairs: Any  # the squared MMD between each two cells; None if Z is continuous
