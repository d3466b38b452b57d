"""The data and the assumptions of one analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cfinv.levels import Levels
from estimators.partial_id.data.contingency import ContingencyTable


class ComparedLevels(NamedTuple):
    """The codes that the probabilities of causation compare. Without an outcome, the effect is a number."""

    treated: int
    untreated: int
    outcome: int | None


@dataclass(frozen=True)
class CausalStudy:
    """Monotonicity follows the order of the levels. ``strata`` holds labels such as "sex=F, age=old"."""

    cause: Levels
    effect: Levels
    instrument: Levels | None
    trial: ContingencyTable | None
    observed: ContingencyTable | None
    strata: tuple[str, ...]
    monotone: bool
    exogenous: bool
    are_counts: bool  # otherwise a table holds shares, which carry no sample size

    @cached_property
    def samples(self) -> dict[str, ContingencyTable]:
        """The tables that constrain the answer. Under exogeneity an observational study is a trial."""
        observed = self.observed.by_cause() if self.observed and self.exogenous else self.observed
        return {name: table for name, table in (("trial", self.trial), ("observed", observed)) if table}

    @cached_property
    def population(self) -> ContingencyTable:
        """The table whose strata and arms have the population's shares.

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
    def shape(self) -> tuple[int, int, int]:
        """How many levels the instrument (1 without one), the cause and the effect have."""
        arms = len(self.instrument.names) if self.instrument else 1
        return arms, len(self.cause.names), len(self.effect.names)

    def regroup(self, labels: Mapping[int, str]) -> Self:
        """The study with stratum i added to a new one called ``labels[i]``, or left out if it has none."""
        strata = {label: target for target, label in enumerate(dict.fromkeys(labels.values()))}
        targets = np.array([strata[labels[i]] if i in labels else -1 for i in range(len(self.strata))])
        trial, observed = (table and table.regroup(targets) for table in (self.trial, self.observed))
        return replace(self, trial=trial, observed=observed, strata=tuple(strata))


def describe(variable: Levels, code: int) -> str:
    """Such as "smoker=yes"."""
    return f"{variable.column}={variable.names[code]}"
