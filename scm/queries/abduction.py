"""What would have happened to one observed unit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError, unknown
from cfinv.report.plotting import BLUE, Figure, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from scm.core.values import as_array, at
from scm.io.display import numeric_frame
from scm.model import SCM
from scm.montecarlo.propagation import States, as_state, as_values, intervene, propagate, site_values
from scm.montecarlo.sampling import draw_noise, scalar_columns

if TYPE_CHECKING:
    import pandas as pd

_FEWEST_EFFECTIVE_DRAWS = 30


@dataclass(frozen=True)
class Counterfactual(Result):
    """The counterfactual distribution, for one observed unit, of what an intervention affects.

    Attributes:
        intervention: The values that were set.
        effective_draws: None if the answer is exact. Otherwise the rows are importance samples, as
            informative as that many independent ones.
        values: For each affected variable, its value in each row.
        weights: The probability of each row.
    """

    intervention: dict[str, Any]
    effective_draws: float | None
    values: dict[str, np.ndarray] = field(repr=False)
    weights: np.ndarray = field(repr=False)

    @property
    def basis(self) -> Basis:
        return Basis.EXACT if self.effective_draws is None else Basis.ESTIMATED

    def mean(self, name: str) -> Any:
        if name not in self.values:
            raise unknown("affected variable", name, self.values)
        values = self.values[name]
        if self.weights.dtype == object:
            return sum(weight * value for weight, value in zip(self.weights, values.tolist(), strict=True))
        return np.average(values, axis=0, weights=self.weights)

    def _law(self, column: np.ndarray) -> dict[Any, Any]:
        return {value: self.weights[column == value].sum() for value in sorted(set(column.tolist()), key=str)}

    def _summary(self, column: np.ndarray) -> str:
        if len(column) == 1:
            return show(column.tolist()[0])
        if column.dtype.kind != "f":
            return ", ".join(f"{show(v)} with probability {show(p)}" for v, p in self._law(column).items())
        weights = self.weights.astype(float)
        low, high = np.quantile(column, [0.025, 0.975], weights=weights, method="inverted_cdf")
        return f"mean {np.average(column, weights=weights):.4g}, 95% between {low:.4g} and {high:.4g}"

    def _summaries(self) -> dict[str, str]:
        return {name: self._summary(column) for name, column in scalar_columns(self.values).items()}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"variables": self._summaries()}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each outcome or draw, with a column for each variable and one for its probability."""
        return numeric_frame(scalar_columns(self.values) | {"P(row)": self.weights})

    def view(self) -> View:
        how, draws = "Exact.", len(self.weights)
        if worth := self.effective_draws:
            how = f"Estimated from {draws:,} importance samples, worth {worth:,.0f} independent ones."
        table = ReportTable("", ["Variable", "Would have been"], list(self._summaries().items()))
        setting = ", ".join(f"{name}={show(value)}" for name, value in self.intervention.items())
        return View(f"This unit under {setting}", [table, how])

    def plot(self) -> Figure:
        columns = list(scalar_columns(self.values).items())[:6]
        figure, panels = subplots(1, len(columns), size=(1 + 2.6 * len(columns), 2.8), squeeze=False)
        for axes, (name, column) in zip(panels[0], columns, strict=True):
            if column.dtype.kind == "f" and len(column) > 1:
                axes.hist(column, bins=40, weights=self.weights.astype(float), color=BLUE)
            else:
                law = self._law(column)
                axes.bar(list(map(plain, law)), list(map(float, law.values())), color=BLUE)
            axes.set(xlabel=plain(name), ylabel="Probability")
        return figure


def counterfactual(
    model: SCM,
    observed: Mapping[str, Any],
    do: Mapping[str, Any],
    *,
    draws: int = 20_000,
    tolerance: float | None = None,
    seed: int = 0,
) -> Counterfactual:
    """The counterfactual of one observed unit, by abduction, action and prediction.

    The answer is exact on a finite model, and wherever the observations fix all the noise that matters.
    Otherwise it comes from importance sampling of the Pyro program. The unit is taken to have passed
    selection.

    Args:
        model: Any model.
        observed: The unit's values of some variables.
        do: The intervention.
        draws: How many importance samples.
        tolerance: A continuous observation whose equation cannot be inverted has probability 0. Give the
            standard deviation of a Gaussian measurement error on it to get an approximate answer.
        seed: The seed of the samples.

    Returns:
        The law of the variables that the intervention affects.

    References:
        Pearl (2009), Causality, second edition, section 7.1.
    """
    model.check_names([*observed, *do])
    affected = model.affected(do)
    targets = [name for name in model.order if name in affected and name not in do]
    if not targets:
        raise CfinvError(f"an intervention on {', '.join(do) or 'nothing'} affects no other variable")
    if model.is_finite:
        law = model.distribution([at(name, **do) for name in targets], given=observed)
        values = dict(zip(targets, map(as_array, zip(*law, strict=True)), strict=True))
        return Counterfactual(dict(do), None, values, np.array(list(law.values())))
    states, weights, known = _abduce(model, observed, draws, tolerance, seed)
    changed = intervene(model, states, do, draws)

    def rows(kept: Any) -> dict[str, np.ndarray]:
        return {name: as_values(model, name, changed[name])[kept] for name in targets}

    if all(parent in known or parent in affected for name in targets for parent in model.parents(name)):
        return Counterfactual(dict(do), None, rows([weights.argmax()]), np.ones(1))
    effective = float(1 / (weights**2).sum())
    if effective < _FEWEST_EFFECTIVE_DRAWS:
        raise CfinvError(
            f"{draws:,} draws are worth only {effective:.1f} for so unlikely a unit; ask for more draws"
        )
    return Counterfactual(dict(do), effective, rows(weights > 0), weights[weights > 0])


def _abduce(
    model: SCM, observed: Mapping[str, Any], draws: int, tolerance: float | None, seed: int
) -> tuple[States, np.ndarray, set[str]]:
    """Draws of the factual world, their normalised weights, and the variables that the observations fix."""
    import pyro
    import torch

    from scm.montecarlo.inversion import continuous_parts
    from scm.montecarlo.pyro_program import state_of

    inverses = continuous_parts(model).inverses
    prior = propagate(model, draw_noise(model, draws, np.random.default_rng(seed)), draws)
    data = {name: as_state(model, name, value, prior[name]) for name, value in observed.items()}
    for name in data.keys() & model.domains.keys():
        data[name] = site_values(model, name)[data[name].astype(np.int64)]
    # A continuous value that no draw can hit exactly.
    blurred = {
        name: data.pop(name)
        for name in list(data)
        if name not in model.domains
        and name in model.equations
        and (name not in inverses or inverses[name].noise in observed)
        and len(prior[name].unique(dim=0)) > draws / 10
    }
    if blurred and not tolerance:
        remedy = "declare it Invertible, or give a tolerance"
        raise CfinvError(f"the equation of {min(blurred)} cannot be solved for its noise: {remedy}")
    if tolerance and not blurred:
        raise CfinvError("every observation is matched exactly, so the tolerance would be ignored")
    with torch.random.fork_rng(devices=[]), pyro.plate("units", draws):
        torch.manual_seed(seed)
        trace = pyro.poutine.trace(pyro.poutine.condition(model, data)).get_trace(selected=True)
    trace.compute_log_prob()
    log_weights = torch.zeros(draws, dtype=torch.float64)
    log_weights += sum(trace.nodes[name]["log_prob"] for name in trace.observation_nodes)
    for name, value in blurred.items():
        errors = (trace.nodes[name]["value"] - value) / tolerance
        log_weights -= errors.square().reshape(draws, -1).sum(-1) / 2
    if not log_weights.isfinite().any():
        raise CfinvError(
            f"impossible evidence: none of {draws:,} draws agrees with the values of {', '.join(observed)}"
        )
    known = set(data)
    for name in model.order:
        open_parents = set(model.parents(name)) - known
        if name in data and name in inverses and open_parents == {inverses[name].noise}:
            known |= open_parents
        elif name in model.equations and not open_parents:
            known.add(name)
    states = {name: state_of(model, name, trace.nodes[name]["value"]) for name in model.order}
    return states, log_weights.softmax(0).numpy(), known
