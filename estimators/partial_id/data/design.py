"""Which column plays which part, and the studies that follow from it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfinv.errors import CfinvError, LimitError, located
from cfinv.io.numerals import MISSING_MARKS
from cfinv.levels import Levels, fold
from estimators.partial_id.data.contingency import Tally, exact
from estimators.partial_id.data.inputs import Data, Rows, is_table, read_rows, shared_levels
from estimators.partial_id.data.study import Contrast, Study, describe
from estimators.partial_id.linear.response_functions import check_size

MOST_GROUPS = 200
EXPERIMENTAL, OBSERVATIONAL = "experimental", "observational"


@dataclass(frozen=True)
class Design:
    """The options of ``bounds`` that describe the data. ``covariates`` includes those adjusted for."""

    cause: str
    effect: str
    count: str | None
    weight: str | None
    instrument: str | None
    covariates: tuple[str, ...]
    by: tuple[str, ...]
    treated: object
    untreated: object
    outcome: object
    prevalence: float | None
    monotone: bool
    exogenous: bool

    def read(self, sources: dict[str, Data]) -> dict[str, Rows]:
        """The rows of each source. A count or weight column may be in only one of them."""
        rows = {}
        for kind, data in sources.items():
            instrument = [self.instrument] if self.instrument and kind == OBSERVATIONAL else []
            names = [*dict.fromkeys(self.by + self.covariates), *instrument, self.cause, self.effect]
            parts = [fold(name) for name in (*names, self.count, self.weight) if name is not None]
            if len(set(parts)) < len(parts):
                raise CfinvError(f"the column {max(parts, key=parts.count)!r} is given for two purposes")
            with located(f"{kind} data"):
                rows[kind] = read_rows(data, names, self.count, self.weight)
        if len({np.asarray(data).shape[-2:] for data in sources.values() if not is_table(data)}) > 1:
            raise CfinvError("the two tables of counts differ in shape")
        if self.count and not any(table.has_count_column for table in rows.values()):
            raise CfinvError(f"no table has the count column {self.count!r}")
        if self.weight and all(table.weights is None for table in rows.values()):
            raise CfinvError(f"no table has the weight column {self.weight!r}")
        return rows

    def studies(self, rows: dict[str, Rows]) -> tuple[Study, dict[str, Study]]:
        """The study of everyone, and one for each subgroup."""

        def shared(name: str, last: object = None) -> list[Levels]:
            return shared_levels([table.levels[name] for table in rows.values()], last)

        causes, effects = shared(self.cause, self.treated), shared(self.effect, self.outcome)
        instrument = rows[OBSERVATIONAL].levels[self.instrument] if self.instrument else None
        for variable in filter(None, (causes[0], effects[0], instrument)):
            if len(variable.names) < 2:
                raise CfinvError(f"column {variable.column!r} has only the level {variable.names[0]!r}")
        _check_answered(causes[0], self.treated, self.untreated)
        _check_answered(effects[0], self.outcome)
        splitters = [shared(name) for name in (*self.by, *self.covariates)]
        strata, cells = _combinations(splitters, [len(table.counts) for table in rows.values()])
        k, m, arms = len(causes[0].names), len(effects[0].names), len(instrument.names) if instrument else 1
        check_size(k, m, arms, self.monotone, self.exogenous, len(cells))

        tallies = {}
        for (kind, table), stratum, x, y in zip(rows.items(), strata, causes, effects, strict=True):
            z = instrument.codes if instrument and kind == OBSERVATIONAL else 0
            shape = (len(cells), arms if kind == OBSERVATIONAL else 1, k, m)
            tallies[kind] = table.tally([stratum, z, x.codes, y.codes], shape)
        trial, observed = tallies.get(EXPERIMENTAL), tallies.get(OBSERVATIONAL)
        if observed and self.prevalence is not None:
            observed = self._at_prevalence(observed, effects[0], self.prevalence)
        trial = trial and trial.by_cause()
        flags = self.monotone, self.exogenous, all(table.are_counts for table in rows.values())
        finest = Study(causes[0], effects[0], instrument, trial, observed, (), *flags)
        if not rows[OBSERVATIONAL if observed else EXPERIMENTAL].are_counts:
            _check_joint(finest)
        return self._split(finest, cells)

    def _split(self, finest: Study, cells: list[list[str]]) -> tuple[Study, dict[str, Study]]:
        groups = np.array([", ".join(cell[: len(self.by)]) for cell in cells], object)
        strata = np.array([", ".join(cell[len(self.by) :]) for cell in cells], object)
        if len(set(groups)) > MOST_GROUPS:
            raise LimitError(f"--by gives {len(set(groups)):,} subgroups, and the limit is {MOST_GROUPS}")

        def among(is_kept: NDArray[np.bool_]) -> Study:
            position = {label: i for i, label in enumerate(dict.fromkeys(strata[is_kept]))}
            targets = np.full(len(cells), -1)
            targets[is_kept] = [position[label] for label in strata[is_kept]]
            return finest.regroup(targets, tuple(position))

        subgroups = {label: among(groups == label) for label in dict.fromkeys(groups) if label}
        return among(np.ones(len(cells), bool)), subgroups

    def _at_prevalence(self, observed: Tally, effect: Levels, prevalence: float) -> Tally:
        """A case-control sample, reweighted so that cases have their share of the population."""
        if not 0 < prevalence < 1:
            raise CfinvError(f"--prevalence is a share between 0 and 1, not {prevalence}")
        is_case = np.arange(len(effect.names)) == effect.positive(self.outcome, "--outcome")
        by_level = observed.totals.sum(axis=(0, 1, 2))
        cases, controls, share = by_level[is_case].sum(), by_level[~is_case].sum(), exact(prevalence)
        if not (cases and controls):
            raise CfinvError("case-control data needs both cases and controls")
        return observed.reweigh(np.where(is_case, share / cases, (1 - share) / controls))

    def contrast(self, study: Study, required: bool) -> Contrast | None:
        """The levels to compare. Where they are not evident but wanted, the error asks for them."""
        if self.monotone:
            _check_order(study.cause, self.treated, "--treated")
            _check_order(study.effect, self.outcome, "--outcome")
        needs_outcome = required or self.outcome is not None
        try:
            treated = study.cause.positive(self.treated, "--treated")
            is_other = self.untreated is None and len(study.cause.names) == 2
            untreated = 1 - treated if is_other else study.cause.positive(self.untreated, "--untreated")
            if treated == untreated:
                raise CfinvError(f"{describe(study.cause, treated)} cannot be both treated and untreated")
            if not needs_outcome and len(study.effect.names) > 2 and study.effect.numbers:
                return Contrast(treated, untreated, None)
            return Contrast(treated, untreated, study.effect.positive(self.outcome, "--outcome"))
        except CfinvError:
            if needs_outcome or (self.treated, self.untreated) != (None, None):
                raise
            return None


def _check_answered(variable: Levels, *chosen: object) -> None:
    """Beside two or more names, "NA" would pass for one more level, such as "not dead"."""
    meant = {fold(level) for level in chosen}
    for name in variable.names if len(variable.names) > 2 else ():
        if fold(name) in MISSING_MARKS - meant:
            raise CfinvError(
                f"column {variable.column!r} holds {name!r}, which marks a missing value; "
                "remove those rows, or rename it if it is a level"
            )


def _check_joint(study: Study) -> None:
    """Rates within rows lack the sizes of those rows, which confounding and strata make matter."""
    totals = study.population.totals
    sizes_matter = len(totals) > 1 or (study.observed and not (study.exogenous or study.instrument))
    rows = totals.sum(axis=3).astype(float)
    are_rates = any(np.allclose(rows[rows > 0], whole, rtol=0.01) for whole in (1, 100))
    if sizes_matter and are_rates and np.count_nonzero(rows) > 1:
        raise CfinvError(
            f"the shares are rates within each level of {study.cause.column!r}, which leave out how common "
            "each level is; give counts, or shares of the whole table"
        )


def _check_order(variable: Levels, chosen: object, option: str) -> None:
    """Monotonicity needs to know which way the levels go."""
    if len(variable.names) == 2:
        variable.positive(chosen, option)
    elif variable.numbers is None:
        raise CfinvError(f"--monotone needs ordered levels; write those of {variable.column!r} as numbers")


def _combinations(
    splitters: list[list[Levels]], sizes: list[int]
) -> tuple[list[NDArray[np.int64]], list[list[str]]]:
    """For each table, the stratum of each row; and for each stratum that occurs, its levels in words."""
    stratum = np.zeros(sum(sizes), np.int64)
    cells: list[list[str]] = [[]]
    for tables in splitters:
        width = len(tables[0].names)
        codes = np.concatenate([levels.codes for levels in tables])
        stratum, pairs = pd.factorize(stratum * width + codes, sort=True)
        cells = [[*cells[pair // width], describe(tables[0], pair % width)] for pair in pairs.tolist()]
    return np.split(stratum, np.cumsum(sizes)[:-1]), cells
