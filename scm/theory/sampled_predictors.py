"""Counterfactual fairness, demographic parity and equalised odds of a predictor, from sampled units."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv import stats
from cfinv.errors import CfinvError, LimitError, option, unknown
from cfinv.report.phrases import INTERVALS, INVARIANCE, tool
from cfinv.report.plotting import BLUE, Figure, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate
from scm.core.columns import FiniteColumn, to_array
from scm.core.equations import Equation, Function, Table
from scm.core.lookup_tables import Domains, Mechanism, tabulate
from scm.core.values import Variable, in_order
from scm.io.display import numeric_frame
from scm.model import SCM
from scm.montecarlo.draws import check_draws
from scm.montecarlo.sampling import scalar_columns
from scm.theory.shape import Shape

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 50_000
_PREDICTION = "of the predictor"  # errors say "equation of the predictor"
_MOST_DISCRETE_VALUES, _MOST_LEVELS = 20, 100
_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
_ROUNDING = {4: 1e-5, 8: 1e-10}  # by the bytes of the narrowest float
_ALPHA = 0.05


def check_view(headline: str, sections: list[str | ReportTable], is_invariant: bool, *measures: str) -> View:
    """The view of a predictor's check, exact or estimated."""
    definitions = [
        f"Z is the attribute that predictions should ignore. {INVARIANCE}",
        "The flip probability is the share of units whose prediction some change of Z alters at all.",
        "Demographic parity means that predictions are distributed alike at every value of Z. Equalised odds "
        "means that they are so among units with the same label. A gap is the largest distance between two "
        "such distributions, from 0 to 1.",
        *measures,
    ]
    if is_invariant:
        step = (
            "An invariant predictor need not have both parity and equalised odds. `scm.derive_signatures` "
            f"says which the graph implies, and {tool('audit')} tests that on data."
        )
    else:
        step = (
            "To make it invariant, let it use only what Z does not affect, or average it over the "
            "counterfactuals with `estimators.AveragedPredictor`. Then check it again."
        )
    return View(headline, sections, definitions=definitions, next_steps=[step])


@dataclass(frozen=True)
class Flip:
    """A unit whose prediction changes with Z.

    Attributes:
        noise: The values of the noise that matters.
        levels: Two values of Z.
        inputs: The unit's input under each.
        predictions: Its prediction under each.
    """

    noise: dict[str, Any]
    levels: tuple[Any, Any]
    inputs: tuple[Any, Any]
    predictions: tuple[Any, Any]


@dataclass(frozen=True)
class EstimatedPredictorCheck(Result):
    """Whether a predictor has counterfactual invariance, demographic parity and equalised odds, on a sample.

    A gap is the largest distance between the prediction's training laws under two values of Z: total
    variation if it takes at most 20 values, and otherwise Kolmogorov's. A property "holds" if the sample does
    not refute it, and the upper end of its 95% interval says how far it may still fail.

    Attributes:
        invariant: Whether no change of Z alters any sampled unit's prediction, beyond rounding.
        flip_probability: The share of units whose prediction some change of Z alters.
        mean_change: The mean of each unit's largest change, or None if the predictions are names.
        witness: The unit whose prediction changes most.
        demographic_parity: Whether the interval of ``parity_gap`` reaches 0.
        parity_gap: The gap over all units.
        equalised_odds: The same for ``odds_gap``, or None if Y is continuous.
        odds_gap: The largest gap within a label, or None.
        vacuous: Whether Z changes no input of any sampled unit, so that every predictor is invariant.
        levels: The values that Z was set to: all that were drawn, or five quantiles of a continuous one.
        changes: Each unit's largest change.
        model: The model.
    """

    invariant: bool
    flip_probability: Estimate
    mean_change: Estimate | None
    witness: Flip | None
    demographic_parity: bool
    parity_gap: Estimate
    equalised_odds: bool | None
    odds_gap: Estimate | None
    vacuous: bool
    levels: list[Any]
    changes: np.ndarray = field(repr=False)
    model: SCM = field(repr=False)

    basis = Basis.ESTIMATED

    def _rows(self) -> list[tuple[str, Any, str, Any]]:
        return [
            ("Counterfactual invariance", self.invariant, "flip probability", self.flip_probability),
            ("Counterfactual invariance", self.invariant, "mean change", self.mean_change),
            ("Demographic parity (marginal signature)", self.demographic_parity, "gap", self.parity_gap),
            ("Equalised odds (conditional signature)", self.equalised_odds, "gap", self.odds_gap),
        ]

    def to_frame(self) -> "pd.DataFrame":
        rows = [(*row, size.value, size.lower, size.upper) for *row, size in self._rows() if size]
        return numeric_frame(rows, columns=["Property", "Holds", "Measure", "Size", "Lower", "Upper"])

    def view(self) -> View:
        z, rate = self.model.required_roles().z_label, self.flip_probability
        table = ReportTable(
            "", ["Property", "Holds", "Measure", "Size [95%]"], [r for r in self._rows() if r[-1]]
        )
        notes = [f"Estimated from {rate.n:,} sampled units. A property holds if they do not refute it."]
        notes += ["Equalised odds needs a discrete label."] * (self.odds_gap is None)
        change = "The mean change is how far Z can move a unit's prediction, on average."
        measures = [*[change] * (self.mean_change is not None), INTERVALS]
        if flip := self.witness:
            first, second = (
                f"{show(p)} under {z}={show(v)}" for v, p in zip(flip.levels, flip.predictions, strict=True)
            )
            headline = (
                f"The predictor is not counterfactually invariant: changing {z} alters the prediction for "
                f"{rate:.1%} of the units."
            )
            return check_view(
                headline, [table, f"One unit gets {first}, but {second}.", *notes], False, *measures
            )
        verdict = f"No sampled unit's prediction changes with {z}; at most {rate.upper:.2g} of all units' do."
        return check_view(
            Shape(self.model).vacuity() if self.vacuous else verdict, [table, *notes], True, *measures
        )

    def plot(self) -> Figure:
        figure, axes = subplots(size=(6, 3))
        weights = np.full(len(self.changes), 1 / len(self.changes))
        axes.hist(
            self.changes, bins=40, range=(0, self.changes.max() * 1.05 or 1), weights=weights, color=BLUE
        )
        axes.set(xlabel="Largest change of the prediction with Z", ylabel="Share of the units")
        return figure


@dataclass(eq=False)
class _Names:
    """A variable with named values in many units, which can only be compared with one of them."""

    name: str
    column: FiniteColumn

    def __eq__(self, value: Any) -> Any:
        import torch

        if value not in self.column.values:
            raise unknown(f"value of {self.name}", value, self.column.values)
        return torch.as_tensor(self.column.codes == self.column.values.index(value))

    def __ne__(self, value: Any) -> Any:
        return ~(self == value)


class _Written(Function):
    """A Python function of the variables, which may compare named values."""

    takes_names = True

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        named = {name: _Names(name, each) for name, each in parents.items() if isinstance(each, FiniteColumn)}
        return super().on_tensors({**parents, **named})


class _Fitted(Equation):
    """A scikit-learn model of the inputs, with a vector W spread over W[0], W[1], ..."""

    takes_names = True

    def __init__(self, estimator: Any, inputs: tuple[str, ...]) -> None:
        self.parents, self._estimator = inputs, estimator

    def mechanism(self, domains: Domains) -> Mechanism:
        def output(row: Any) -> Any:
            cells = (np.array([cell], object if isinstance(cell, str) else float) for cell in row)
            return self._predict(dict(zip(self.parents, cells, strict=True)))[0]

        return tabulate(output, list(map(Variable, self.parents)), domains)

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        return self._predict({name: to_array(parents[name]) for name in self.parents})

    def _predict(self, inputs: Mapping[str, np.ndarray]) -> Any:
        import pandas as pd

        frame, names = (
            pd.DataFrame(scalar_columns(inputs)),
            getattr(self._estimator, "feature_names_in_", None),
        )
        if names is not None and not set(names) <= set(frame):
            raise CfinvError(f"it was fitted on {', '.join(names)}, and the inputs are {', '.join(frame)}")
        try:
            return self._estimator.predict(frame.to_numpy() if names is None else frame[names])
        except ValueError as error:
            hint = "; fit it on a DataFrame, so that its columns have names" * (names is None)
            raise CfinvError(f"it cannot predict from {', '.join(frame)} ({error}){hint}") from error


def check_by_sampling(
    model: SCM, predictor: Any, selected: bool, draws: int | None, seed: int
) -> EstimatedPredictorCheck:
    roles, draws = model.required_roles(), check_draws(DRAWS if draws is None else draws)
    if hasattr(predictor, "predict"):
        predictor = _Fitted(predictor, tuple(roles.x))
    elif callable(predictor) and not isinstance(predictor, Equation):
        predictor = _Written(predictor)
    elif isinstance(predictor, Mapping) and "rows" not in predictor:
        predictor = Table(roles.x, [(*(x if isinstance(x, tuple) else [x]), y) for x, y in predictor.items()])
    scored = model.replace(equations={_PREDICTION: predictor})
    everyone = scored.sample(draws, variables=roles.z_names, seed=seed, selected=False).factual
    each = [_levels(scored, name, everyone[name]) for name in roles.z_names]
    if (count := math.prod(map(len, each))) > _MOST_LEVELS:
        raise LimitError(f"{roles.z_label} has {count:,} levels, and the limit is {_MOST_LEVELS}")
    if count < 2:
        raise CfinvError(f"{roles.z_label} has one value in {draws:,} units; raise {option('draws')}")
    levels = list(map(roles.level, itertools.product(*each)))
    noise = [name for name in scored.ancestors([_PREDICTION], stop=roles.z_names) if name in scored.noise]
    noise = [name for name in noise if name not in roles.z_names]
    read = list(dict.fromkeys([*roles.x, *scored.parents(_PREDICTION)]))
    worlds = scored.sample(
        draws,
        worlds=list(map(roles.setting, levels)),
        variables=[*noise, *read, _PREDICTION],
        seed=seed,
        selected=selected,
    ).counterfactual
    predictions = np.stack([world[_PREDICTION] for world in worlds])
    floats = [values.itemsize for values in worlds[0].values() if values.dtype.kind == "f"]
    rounding = _ROUNDING.get(min(floats, default=8), 1e-2)
    if isinstance(predictor, Function) and scored.domains.keys() & predictor.parents:
        rounding = max(rounding, 1e-6)  # torch makes 0.3 * Z a float32, whatever it is then added to
    changes, other = _largest_changes(predictions, rounding)
    witness, unit = None, int(changes.argmax())
    if changes.any():
        pair = [worlds[0], worlds[other[unit]]]
        inputs: Any = tuple(tuple(_plain(world[name][unit]) for name in roles.x) for world in pair)
        outputs: Any = tuple(_plain(world[_PREDICTION][unit]) for world in pair)
        witness = Flip(
            {n: _plain(pair[0][n][unit]) for n in noise}, (levels[0], levels[other[unit]]), inputs, outputs
        )
    parity, odds = _gaps(scored, draws, seed)
    return EstimatedPredictorCheck(
        invariant=not changes.any(),
        flip_probability=stats.share(changes > 0),
        mean_change=None if predictions.dtype == object else stats.mean(changes),
        witness=witness,
        demographic_parity=parity.lower == 0,
        parity_gap=parity,
        equalised_odds=odds.lower == 0 if odds else None,
        odds_gap=odds,
        vacuous=all(np.array_equal(world[name], worlds[0][name]) for world in worlds for name in read),
        levels=levels,
        changes=changes,
        model=model,
    )


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_plain, value)) if isinstance(value, list) else value


def _is_discrete(values: np.ndarray) -> bool:
    return values.dtype == object or (values.ndim == 1 and len(np.unique(values)) <= _MOST_DISCRETE_VALUES)


def _levels(model: SCM, name: str, drawn: np.ndarray) -> list[Any]:
    if name in model.domains:
        return list(in_order(model.values(name)))
    if _is_discrete(drawn):
        return np.unique(drawn).tolist()
    return list(map(_plain, np.quantile(drawn, _QUANTILES, axis=0, method="lower")))


def _largest_changes(predictions: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """From (levels, units, ...): each unit's range over the levels, and the level farthest from the first."""
    if predictions.dtype == object:
        differs = predictions != predictions[0]
        return differs.any(0).astype(float), differs.argmax(0)
    numbers = predictions.reshape(*predictions.shape[:2], -1).astype(float)
    if not np.isfinite(numbers).all():
        raise CfinvError("the prediction is NaN or infinite for some units")
    slack = (
        rounding * (np.abs(numbers).max(0) + np.abs(numbers).mean((0, 1))) * (predictions.dtype.kind == "f")
    )
    ranges = np.ptp(numbers, axis=0)
    return np.where(ranges > slack, ranges, 0).max(1), np.abs(numbers - numbers[0]).max(2).argmax(0)


def _codes(values: np.ndarray) -> np.ndarray:
    """A discrete variable's values, or a continuous one's quartiles, as codes."""
    if values.ndim > 1:
        return (
            np.stack([_codes(column) for column in values.reshape(len(values), -1).T[:2]], axis=1)
            @ [1, 100][: values[0].size]
        )
    if _is_discrete(values):
        return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
    return np.quantile(values, [0.25, 0.5, 0.75]).searchsorted(values)


def _gaps(scored: SCM, draws: int, seed: int) -> tuple[Estimate, Estimate | None]:
    roles = scored.required_roles()
    units = scored.sample(draws, variables=[roles.y, *roles.z_names, _PREDICTION], seed=seed).factual
    z = np.unique([_codes(units[name]) for name in roles.z_names], axis=1, return_inverse=True)[1].ravel()
    predictions, y = units[_PREDICTION], units[roles.y]
    if predictions.dtype.kind == "f":  # rounding must not split one prediction in two
        predictions = np.round(predictions / (np.abs(predictions).max() or 1), 6)
    parity = _gap(predictions, y=np.zeros_like(z), z=z)
    return parity, _gap(predictions, y=_codes(y), z=z) if _is_discrete(y) else None


def _gap(predictions: np.ndarray, *, y: np.ndarray, z: np.ndarray) -> Estimate:
    """The largest distance between two levels within a label, with bounds that hold for all cells at once.

    They come from the inequalities of Bretagnolle, Huber and Carol, and of Dvoretzky, Kiefer and Wolfowitz.
    """
    cells = {(label, level): (y == label) & (z == level) for label, level in np.unique([y, z], axis=1).T}
    if is_discrete := _is_discrete(predictions):
        codes = _codes(predictions)
        laws = {
            cell: np.bincount(codes[rows], minlength=codes.max() + 1) / rows.sum()
            for cell, rows in cells.items()
        }
        events = 2 ** (int(codes.max()) + 1)
    else:
        columns = predictions.reshape(len(predictions), -1).T
        grids = [np.sort(column) for column in columns]
        laws = {
            cell: np.concatenate(
                [np.sort(c[rows]).searchsorted(g, "right") for c, g in zip(columns, grids, strict=True)]
            )
            / rows.sum()
            for cell, rows in cells.items()
        }
        events = 2 * len(columns)
    errors = {
        cell: math.sqrt(math.log(events * len(cells) / _ALPHA) / (2 * rows.sum()))
        for cell, rows in cells.items()
    }
    found = [(0.0, 0.0, 0.0)]
    for one, other in itertools.combinations(cells, 2):
        if one[0] == other[0]:
            differences, error = np.abs(laws[one] - laws[other]), errors[one] + errors[other]
            distance = differences.sum() / 2 if is_discrete else differences.max()
            found.append((distance, distance - error, min(distance + error, 1)))
    value, lower, upper = np.max(found, axis=0).tolist()
    return Estimate(value, lower, upper, len(z))
