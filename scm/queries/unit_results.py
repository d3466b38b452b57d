"""What would have happened to one unit, or to each of a table's, as results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError, unknown
from cfinv.report.phrases import counted
from cfinv.report.plotting import BLUE, Figure, plain, subplots
from cfinv.report.results import Basis, Result, jsonable
from cfinv.report.views import ReportTable, View, show
from scm.io.display import numeric_frame
from scm.montecarlo.sampling import scalar_columns
from scm.montecarlo.units import GaussianLaw, Rows

if TYPE_CHECKING:
    import pandas as pd

_MOST_PANELS, _MOST_UNITS_SHOWN, _MOST_VALUES_SHOWN = 6, 10, 12
_METHODS = {
    "linear-Gaussian": "the closed form of a linear-Gaussian model",
    "inversion": "solving for the noise",
}
_HOW = {
    "variable elimination": "Exact.",
    "inversion": "Exact: the observations fix all the noise that matters.",
    "linear-Gaussian": "Exact, by the closed form of a linear-Gaussian model.",
}
_MEANING = (
    "A unit is one case, such as a person. Its counterfactual keeps all that the observations tell about it, "
    "and changes only what was set. Where they leave something open, the answer is a distribution."
)
_CAUTION = "The answer is only as good as the model: another that fits the same data can give another."


@dataclass(frozen=True)
class Counterfactual(Result):
    """The counterfactual distribution, for one observed unit, of what an intervention affects.

    On a finite model, each variable's law is computed when it is first asked for, and the joint law only for
    ``values``, ``weights`` and ``to_frame``.

    Attributes:
        intervention: The values that were set.
        effective_draws: None if the answer is exact. Otherwise how many independent draws the rows are worth,
            for the variable whose mean is least precise.
        method: "variable elimination", "inversion" or "linear-Gaussian", which are exact; or "sampling",
            "importance sampling" or "sequential Monte Carlo".
        r_hat: For the last, the ratio of the spread in all its populations to that within one.
        names: The variables.
        rows_of: Gives the joint law of some of them.
        gaussian: The closed form, if there is one. The rows are then draws from it.
    """

    intervention: dict[str, Any]
    effective_draws: float | None
    method: str
    r_hat: float | None
    names: tuple[str, ...] = field(repr=False)
    rows_of: Callable[[tuple[str, ...]], Rows] = field(repr=False, compare=False)
    gaussian: GaussianLaw | None = field(default=None, repr=False)

    @property
    def basis(self) -> Basis:
        return Basis.EXACT if self.effective_draws is None else Basis.ESTIMATED

    @property
    def values(self) -> dict[str, np.ndarray]:
        """For each variable, its value in each row of the joint law."""
        return self.rows_of(self.names)[0]

    @property
    def weights(self) -> np.ndarray:
        """The probability of each of those rows."""
        return self.rows_of(self.names)[1]

    def _marginal(self, name: str, numeric: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if name not in self.names:
            raise unknown("affected variable", name, self.names)
        values, weights = self.rows_of((name,))
        if numeric and values[name].dtype == object:
            raise CfinvError(f"{name} has named values; ask for its distribution")
        return values[name], weights

    def mean(self, name: str) -> Any:
        """The mean of a variable.

        Args:
            name: An affected variable.

        Returns:
            A number, which is a Fraction where the model's probabilities are, or an array for a vector.
        """
        if self.gaussian and name in self.names:
            return self.gaussian.means[name][()]
        values, weights = self._marginal(name, numeric=True)
        if weights.dtype == object:
            return sum(weight * value for weight, value in zip(weights, values.tolist(), strict=True))
        return np.average(values, axis=0, weights=weights)

    def std(self, name: str) -> Any:
        """The standard deviation of a variable.

        Args:
            name: An affected variable.

        Returns:
            A float, or an array for a vector.
        """
        if self.gaussian and name in self.names:
            return self.gaussian.deviation(name)[()]
        values, weights = (each.astype(float) for each in self._marginal(name, numeric=True))
        return np.sqrt(np.average((values - np.float64(self.mean(name))) ** 2, axis=0, weights=weights))

    def interval(self, name: str) -> tuple[Any, Any]:
        """The central 95% of a variable's distribution.

        Args:
            name: An affected variable.

        Returns:
            Its two ends.
        """
        if self.gaussian:
            half = NormalDist().inv_cdf(0.975) * self.std(name)
            return self.mean(name) - half, self.mean(name) + half
        values, weights = (each.astype(float) for each in self._marginal(name, numeric=True))
        return tuple(np.quantile(values, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf"))

    def distribution(self, name: str) -> dict[Any, Any]:
        """The law of a discrete variable.

        Args:
            name: An affected variable.

        Returns:
            The probability of each of its values.
        """
        values, weights = self._marginal(name)
        if values.ndim > 1 or (
            values.dtype.kind == "f" and len(np.unique(values)) > max(len(values) / 10, 50)
        ):
            raise CfinvError(f"{name} is not a single discrete value; ask for its mean, std or interval")
        return _law(values, weights)

    def _is_named(self, name: str) -> bool:
        return not self.gaussian and self._marginal(name)[0].dtype == object

    def _moments(self, name: str) -> dict[str, np.ndarray]:
        """The mean and the interval of each entry of a variable."""
        return scalar_columns({name: np.array([self.mean(name), *self.interval(name)], dtype=float)})

    @cached_property
    def _summaries(self) -> dict[str, str]:
        summaries: dict[str, str] = {}
        for name in self.names:
            if not self.gaussian or self.gaussian.draws == 1:
                values, weights = self._marginal(name)
                if len(values) == 1:
                    summaries |= {
                        key: show(part.tolist()[0]) for key, part in scalar_columns({name: values}).items()
                    }
                    continue
                is_few = (
                    values.dtype.kind != "f" and values.ndim == 1 and len(set(values)) <= _MOST_VALUES_SHOWN
                )
                if is_few or self._is_named(name) or self.method == "variable elimination":
                    law = _law(values, weights).items()
                    summaries[name] = ", ".join(f"{show(v)} with probability {show(p)}" for v, p in law)
                    continue
            text = "mean {:.4g}, 95% between {:.4g} and {:.4g}"
            summaries |= {key: text.format(*moments) for key, moments in self._moments(name).items()}
        return summaries

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"variables": self._summaries}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each outcome or draw, with a column for each variable and one for its probability."""
        return numeric_frame(scalar_columns(self.values) | {"P(row)": self.weights})

    def view(self) -> View:
        how = _HOW.get(self.method)
        if how is None:
            how = f"Estimated by {self.method}, from {len(self.weights):,} draws worth "
            how += f"{self.effective_draws:,.0f} independent ones"
            how += (
                f"; R-hat, which is near 1 if its separate runs agree, is {self.r_hat:.3f}."
                if self.r_hat
                else "."
            )
        table = ReportTable("", ["Variable", "Would have been"], list(self._summaries.items()))
        outcome = f"this unit's {len(table.rows):,} affected values would have been as follows"
        if len(table.rows) == 1:
            ((name, summary),) = self._summaries.items()
            outcome = (
                f"this unit's {name} would have {'had' if summary.startswith('mean ') else 'been'} {summary}"
            )
        return View(
            f"Had {_setting(self.intervention)}, {outcome}.",
            [table, how],
            definitions=[_MEANING],
            next_steps=[
                "`mean(name)`, `interval(name)` and `distribution(name)` give the numbers.",
                _CAUTION,
            ],
        )

    def plot(self) -> Figure:
        marginals = {name: self._marginal(name) for name in self.names[:_MOST_PANELS]}
        columns = [
            (key, column, weights)
            for name, (values, weights) in marginals.items()
            for key, column in scalar_columns({name: values}).items()
        ][:_MOST_PANELS]
        figure, panels = subplots(1, len(columns), size=(1 + 2.6 * len(columns), 2.8), squeeze=False)
        for axes, (name, column, weights) in zip(panels[0], columns, strict=True):
            if column.dtype.kind == "f":  # rounding must not split one value into several
                scale = np.abs(column).max() or 1
                column = np.round(column / scale, 6) * scale
            if column.dtype != object and len(set(column.tolist())) > _MOST_VALUES_SHOWN:
                axes.hist(column, bins=40, weights=weights.astype(float), color=BLUE)
            else:
                law = _law(column, weights)
                axes.bar(list(map(plain, law)), list(map(float, law.values())), color=BLUE)
            axes.set(xlabel=plain(name), ylabel="Probability")
        figure.suptitle("What would have been", size="medium")
        return figure


def _law(column: np.ndarray, weights: np.ndarray) -> dict[Any, Any]:
    values = sorted(set(column.tolist()), key=str if column.dtype == object else None)
    return {value: weights[column == value].sum() for value in values}


def _setting(intervention: dict[str, Any]) -> str:
    return " and ".join(f"{name} been set to {show(value)}" for name, value in intervention.items())


@dataclass(frozen=True)
class Counterfactuals(Result):
    """The counterfactual of each unit of a table. It is a sequence of ``Counterfactual``.

    Attributes:
        intervention: The values that were set.
        units: Each row's result.
        index: The table's index.
    """

    intervention: dict[str, Any]
    units: Sequence[Counterfactual] = field(repr=False)
    index: Any = field(repr=False)

    @property
    def basis(self) -> Basis:
        return Basis.EXACT if all(unit.basis is Basis.EXACT for unit in self.units) else Basis.ESTIMATED

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, position: int) -> Counterfactual:
        return self.units[position]

    def mean(self, name: str) -> np.ndarray:
        """Each unit's mean of a variable.

        Args:
            name: An affected variable.

        Returns:
            An array of floats, in the order of the rows.
        """
        return np.array([unit.mean(name) for unit in self.units], dtype=float)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each unit: each variable's mean and central 95%, or each named value's probability."""
        rows = []
        for unit in self.units:
            row: dict[str, Any] = {}
            for name in unit.names:
                if unit._is_named(name):
                    row |= {f"P({name}={value})": p for value, p in unit.distribution(name).items()}
                    continue
                for key, moments in unit._moments(name).items():
                    row |= dict(zip((key, f"{key} lower", f"{key} upper"), moments, strict=True))
            rows.append(row)
        frame = numeric_frame(rows, index=self.index).fillna(0)
        if self.basis is Basis.ESTIMATED:
            frame["effective draws"] = np.array([unit.effective_draws for unit in self.units], dtype=float)
        return frame

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"units": jsonable(self.to_frame())}

    def view(self) -> View:
        shown = list(zip(self.index, self.units[:_MOST_UNITS_SHOWN], strict=False))
        rows = [(label, *entry) for label, unit in shown for entry in unit._summaries.items()]
        title = f"The first {len(shown)}" if len(shown) < len(self) else ""
        methods = dict.fromkeys(_METHODS.get(unit.method, unit.method) for unit in self.units)
        how = f"{self.basis.title()}, by {' and '.join(methods)}."
        if worth := [unit.effective_draws for unit in self.units if unit.effective_draws]:
            how += f" Each unit's draws are worth at least {min(worth):,.0f} independent ones."
        table = ReportTable(title, ["Unit", "Variable", "Would have been"], rows)
        return View(
            f"This is what would have happened to {counted(len(self), 'unit')}, had "
            f"{_setting(self.intervention)}.",
            [table, how],
            definitions=[_MEANING],
            next_steps=[
                "`to_frame()` has a row for every unit, and `result[0]` is the first in full.",
                _CAUTION,
            ],
        )

    def plot(self) -> Figure:
        frame = self.to_frame()
        names = [n for n in frame if f"{n} lower" in frame or str(n).startswith("P(")][:_MOST_PANELS]
        figure, panels = subplots(1, len(names), size=(1 + 3 * len(names), 3), squeeze=False)
        for axes, name in zip(panels[0], names, strict=True):
            ranked, ranks = frame.sort_values(name), np.arange(1, len(frame) + 1)
            if f"{name} lower" in frame:
                axes.vlines(ranks, ranked[f"{name} lower"], ranked[f"{name} upper"], color=BLUE, alpha=0.3)
            axes.plot(ranks, ranked[name], ".", color=BLUE)
            axes.set(xlabel="Units, in order of their mean", ylabel=plain(name))
            axes.locator_params("x", integer=True)
        figure.suptitle(
            "What would have been: each unit's mean, and a line over 95% of its values", size="medium"
        )
        return figure
