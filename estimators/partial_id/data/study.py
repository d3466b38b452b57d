"""The data and the assumptions of one analysis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cfinv.levels import Levels
from estimators.partial_id.data.contingency import Tally


class Contrast(NamedTuple):
    """The codes that the probabilities of causation compare. Without an outcome, the effect is a number."""

    treated: int
    untreated: int
    outcome: int | None


@dataclass(frozen=True)
class Study:
    """Monotonicity follows the order of the levels. ``strata`` holds labels such as "sex=F, age=old"."""

    cause: Levels
    effect: Levels
    instrument: Levels | None
    trial: Tally | None
    observed: Tally | None
    strata: tuple[str, ...]
    monotone: bool
    exogenous: bool
    are_counts: bool  # otherwise a table holds shares, which carry no sample size

    @cached_property
    def samples(self) -> dict[str, Tally]:
        """The tallies that constrain the answer. Under exogeneity an observational study is a trial."""
        observed = self.observed.by_cause() if self.observed and self.exogenous else self.observed
        return {name: tally for name, tally in (("trial", self.trial), ("observed", observed)) if tally}

    @cached_property
    def population(self) -> Tally:
        """The tally whose strata and arms have the population's shares.

        A trial's arms say nothing about what units would choose, unless the cause is exogenous.
        """
        if "observed" in self.samples:
            return self.samples["observed"]
        trial = self.samples["trial"]
        return trial if self.exogenous else trial.by_cause()

    @cached_property
    def populated(self) -> list[int]:
        """The strata in which the population has units."""
        return np.flatnonzero(self.population.totals.sum(axis=(1, 2, 3))).tolist()

    @property
    def is_binary(self) -> bool:
        """Whether Tian and Pearl's closed forms apply."""
        return len(self.cause.names) == len(self.effect.names) == 2 and not self.instrument

    def regroup(self, targets: NDArray[np.int64], strata: tuple[str, ...]) -> Self:
        """The study with stratum i added to ``strata[targets[i]]``, or left out where that is -1."""
        trial, observed = (tally and tally.regroup(targets) for tally in (self.trial, self.observed))
        return replace(self, trial=trial, observed=observed, strata=strata)


def describe(variable: Levels, code: int, relation: str = "=") -> str:
    """Such as "smoker=yes"."""
    return f"{variable.column}{relation}{variable.names[code]}"
