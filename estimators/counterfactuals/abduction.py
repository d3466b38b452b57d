"""The counterfactual of each row of a table under a causal model, by abduction, action and prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import scm
from cfinv.errors import CfinvError, listed, located
from cfinv.progress import progress
from cfinv.report.views import show
from estimators.counterfactuals.columns import with_values

_DRAWS = 2000


def model_worlds(model: scm.SCM, swap: Any, seed: int | None) -> tuple[list[str], "_Abduction"]:
    """The names of the interventions on ``swap``, which is by default the model's Z, and their maker."""
    swap = model.roles.z if swap is None and model.roles else swap
    if not (isinstance(swap, str) or (isinstance(swap, Mapping) and len(swap) == 1)):
        raise CfinvError(
            "say which one variable of the model to intervene on, as in swap='Z' or {'Z': [0, 1]}"
        )
    (name,) = [swap] if isinstance(swap, str) else swap
    model.check_names([name])
    if isinstance(swap, str) and name not in model.domains:
        raise CfinvError(f"{name} is continuous; list some values, as in swap={{{name!r}: [0, 1]}}")
    values = list(model.domains[name] if isinstance(swap, str) else swap[name])
    return [f"{name} = {show(value)}" for value in values], _Abduction(model, name, values, seed)


@dataclass(frozen=True)
class _Abduction:
    """Columns that are named after the model's variables are its evidence, and the rest stay as they are."""

    model: scm.SCM
    name: str
    values: Sequence[Any]
    seed: int | None

    def __call__(self, table: Any) -> list[pd.DataFrame]:
        if not isinstance(table, pd.DataFrame):
            raise CfinvError("a causal model makes counterfactuals of a table; for texts, give a function")
        found = {variable: _columns_of(table, variable) for variable in self.model.order}
        observed = {variable: names for variable, names in found.items() if names}
        affected = self.model.affected({self.name: self.values[0]})
        targets = [variable for variable in observed if variable in affected and variable != self.name]
        if not targets and self.name not in observed:
            raise CfinvError(
                f"no column is named after {self.name} or what it affects: {listed(sorted(affected))}"
            )
        changed = [name for variable in targets for name in observed[variable]]
        cells = np.empty((len(table), len(self.values), len(changed)), object)
        random = np.random.default_rng(self.seed)
        evidence = table[[name for names in observed.values() for name in names]].reset_index(drop=True)
        kinds = evidence.groupby(list(evidence), dropna=False, observed=True).indices if targets else {}
        for rows in progress(kinds.values(), "abduction", unit="row"):
            row = evidence.iloc[rows[:1]].to_dict("records")[0]
            unit = {
                variable: row[variable] if variable in row else [row[name] for name in names]
                for variable, names in observed.items()
                if not any(pd.isna(row[name]) for name in names)
            }
            with located(f"row {table.index[rows[0]]}"):
                outcomes, chances = self._law(unit, targets)
                if len(chances) > 1 and self.seed is None:
                    raise CfinvError(
                        "its columns leave its counterfactual in doubt, so no average over it is invariant"
                    )
            cells[rows] = outcomes[random.choice(len(chances), len(rows), p=chances / chances.sum())]
        return [
            with_values(
                table,
                {name: cells[:, world, at].tolist() for at, name in enumerate(changed)}
                | ({self.name: value} if self.name in observed else {}),
            )
            for world, value in enumerate(self.values)
        ]

    def _law(self, unit: Mapping[str, Any], targets: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The joint outcomes (outcomes, worlds, columns) of one unit, and their probabilities."""
        if self.model.is_finite:
            wanted = [scm.at(each, **{self.name: value}) for value in self.values for each in targets]
            law = self.model.distribution(wanted, given=unit)
            outcomes = np.array(list(law), object).reshape(len(law), len(self.values), -1)
            return outcomes, np.array(list(law.values()), float)
        # One seed gives the same draws of the noise in every world, so the outcomes line up.
        found = [
            scm.counterfactual(self.model, unit, {self.name: value}, draws=_DRAWS) for value in self.values
        ]
        worlds = [
            np.hstack([one.values[each].reshape(len(one.weights), -1).astype(object) for each in targets])
            for one in found
        ]
        # In its own world the unit is as it was, to the last digit.
        if unit.get(self.name) in self.values and unit.keys() >= set(targets):
            worlds[self.values.index(unit[self.name])][:] = np.hstack(
                [np.array(unit[each], object) for each in targets]
            )
        return np.stack(worlds, 1), found[0].weights


def _columns_of(table: pd.DataFrame, variable: str) -> list[str]:
    """The variable's own column, or for a vector W the columns W[0], W[1], ..."""
    if variable in table:
        return [variable]
    count = sum(str(name).startswith(f"{variable}[") for name in table.columns)
    return [f"{variable}[{at}]" for at in range(count)]
