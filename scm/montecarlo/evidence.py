"""Evidence as a likelihood on the noise that it leaves free."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cfinv.errors import CfinvError, located
from scm.core.columns import FiniteColumn, look_up, on_columns, to_array
from scm.core.expressions import Constant, Operation, Term, is_rational, mentioned, variables, walk
from scm.core.model import CausalModel
from scm.core.values import Variable
from scm.montecarlo.propagation import as_column, float_type, keep_chances, parent_values, unit_law
from scm.montecarlo.sampling import is_continuous, pilot, unit_shapes
from scm.montecarlo.worlds import SampledWorlds, constant

#: The free part of Gaussian noise that linear observations have been conditioned on. No variable is so named.
GAUSSIAN = ""
_LEAST_SHORTFALL = 1e-9
_NEGATIONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Score(NamedTuple):
    """For each unit: the log-likelihood, and how far it is from the conditions that it fails, or 0."""

    log_likelihood: np.ndarray
    shortfall: np.ndarray
    worlds: SampledWorlds


def split_points(conditions: Sequence[Term]) -> tuple[dict[str, Any], list[Term]]:
    """The factual variables that ``conditions`` equate with a constant, and the other conditions."""
    points: dict[str, Any] = {}
    others = []
    for term in conditions:
        sides = term.operands if isinstance(term, Operation) and term.symbol == "==" else ()
        for one, other in zip(sides, sides[::-1], strict=True):
            if (
                isinstance(one, Variable)
                and not one.world
                and one.name not in points
                and not variables(other)
            ):
                points[one.name] = _constant_value(other)
                break
        else:
            others.append(term)
    return points, others


def _constant_value(term: Term) -> Any:
    if isinstance(term, Constant):
        return term.value
    return look_up(term, {}).values[0] if is_rational(term) else float(on_columns(term, {}))


class Evidence:
    """Observed values (``points``), other ``conditions``, and selection.

    An observed variable keeps its value. If it is linear in Gaussian noise, that noise is conditioned
    exactly. If not, its own noise is solved for, and the unit is weighted by the likelihood. Failing both, it
    is one more condition, which needs a value of positive probability, or else a ``tolerance``.
    """

    def __init__(
        self,
        model: CausalModel,
        points: Mapping[str, Any],
        conditions: Sequence[Term],
        selected: bool,
        tolerance: float | None = None,
    ) -> None:
        model.check_names([*points, *mentioned(conditions)])
        for name, value in points.items():
            model.code(name, value) if name in model.domains else constant(model, name, value, 1)
        self.model, self.points, self.conditions = model, dict(points), list(conditions)
        self._named = [*(f"{name}={value}" for name, value in points.items()), *map(str, conditions)]
        if not (model.is_finite or tolerance):
            from scm.montecarlo.inversion import implied_values

            self.points |= implied_values(model, points)
        self.selected_on, self.tolerance = model.selected_on if selected else (), tolerance
        self.inverses: dict[str, Any] = {}
        self.blurred: dict[str, Any] = {}
        self.gaussian: Any = None
        self.linear: set[str] = set()
        self._scales: dict[Term, float] = {}
        self._plan_continuous(
            [name for name in self.points if name in model.equations and name not in model.domains]
        )
        if tolerance and not self.blurred:
            raise CfinvError("every observation is matched exactly, so the tolerance would be ignored")
        self._guides = list(self._thresholds())
        self._weighed = [n for n in model.order if n in self.points and n not in self.linear]
        #: What the weights of the units depend on.
        self.causes = set(model.ancestors(mentioned(conditions), stop=self._factual_stops())) - set(
            self.points
        )
        direct = [
            *self.selected_on,
            *self.blurred,
            *(p for name in self._weighed for p in model.parents(name)),
        ]
        self.causes |= set(model.ancestors(direct, stop=self.points)) - set(self.points)
        settled = {inverse.noise for inverse in self.inverses.values()} | set(self.gaussian_noise)
        #: The law of each noise that is left to sample.
        self.free = {n: law for n, law in model.noise.items() if n in self.causes and n not in settled}
        if self.gaussian and len(self.gaussian.basis):
            self.free[GAUSSIAN] = _standard_normal(len(self.gaussian.basis))

    @property
    def gaussian_noise(self) -> list[str]:
        return list(self.gaussian.forms) if self.gaussian else []

    def _factual_stops(self) -> set[str]:
        """Another world recomputes an observed variable, so there its causes count too."""
        is_factual = not any(variable.world for term in self.conditions for variable in variables(term))
        return set(self.points) if is_factual else set()

    def _plan_continuous(self, observed: list[str]) -> None:
        if not observed:
            return
        from scm.montecarlo import gaussian, inversion

        model = self.model
        # A condition that reads an equation's own noise needs it to be fixed, and not drawn.
        read = model.ancestors(mentioned(self.conditions), stop=self._factual_stops())
        known = inversion.inverses(model, self.points)
        solvable = {
            n: known[n] for n in observed if n in known and (known[n].is_unique or known[n].noise not in read)
        }
        if self.tolerance:
            awkward = [name for name in observed if name not in solvable and not self._is_atom(name)]
            self.blurred = {name: self.points.pop(name) for name in awkward}
            observed = [name for name in observed if name in self.points]
        unknown = {
            name: set(model.ancestors(model.parents(name), stop=self.points))
            & model.noise.keys() - self.points.keys()
            for name in observed
        }
        direct = {name for name, inverse in solvable.items() if unknown[name] == {inverse.noise}}
        dense = [
            name for name in observed if unknown[name] and name not in direct and not self._is_atom(name)
        ]
        self.gaussian, self.linear = gaussian.observe(model, self.points, dense)
        self.inverses = {name: inverse for name, inverse in solvable.items() if name not in self.linear}
        for name in set(dense) - self.linear - self.inverses.keys():
            remedy = "declare it Invertible, give an interval, or in scm.counterfactual give a tolerance"
            raise CfinvError(f"the equation of {name} cannot be solved for its noise: {remedy}")

    def _thresholds(self) -> Iterator[Term]:
        """Observed inequalities that were not solved, as conditions, whose distance can guide a sampler."""
        for name in sorted(self.points.keys() - self.inverses.keys() - self.model.domains.keys()):
            term = getattr(self.model.equations.get(name), "term", None)
            if (
                isinstance(term, Operation)
                and term.symbol in _NEGATIONS
                and not unit_shapes(self.model)[name]
            ):
                yield term if self.points[name] else Operation(_NEGATIONS[term.symbol], term.operands)

    def __str__(self) -> str:
        return ", ".join(self._named) or "selection"

    def continuous_equality(self) -> Term | None:
        """A part of the conditions that equates a continuous quantity which is not observed."""
        for part in (part for condition in self.conditions for part in walk(condition)):
            if isinstance(part, Operation) and part.symbol == "==":
                sides = [side for side in part.operands if getattr(side, "symbol", "") not in _NEGATIONS]
                for name in set(mentioned(sides)) - self.model.domains.keys() - self.points.keys():
                    if is_continuous(to_array(pilot(self.model)[name])):
                        return part
        return None

    def _is_atom(self, name: str) -> bool:
        """Whether a variable is discrete, or has the observed value with positive probability."""
        values = to_array(pilot(self.model)[name]).reshape(len(pilot(self.model)[name]), -1)
        hits = (values == np.array(self.points[name], float).astype(values.dtype).ravel()).all(1).sum()
        return bool(hits > 2 or not is_continuous(values))

    def known(self) -> set[str]:
        """The variables that the observations fix."""
        known = set(self.points) | (self.gaussian.certain() if self.gaussian else set())
        solved = {name: inverse.noise for name, inverse in self.inverses.items() if inverse.is_unique}
        for name in self.model.order:
            unknown = set(self.model.parents(name)) - known
            if unknown == {solved.get(name)}:
                known |= unknown
            elif name in self.model.equations and not unknown:
                known.add(name)
        return known

    def score(self, noise: Mapping[str, Any], n: int, generator: np.random.Generator) -> Score:
        """How well ``n`` units with this state of each ``free`` noise fit."""
        model = self.model
        columns = {name: as_column(model, name, state) for name, state in noise.items() if name != GAUSSIAN}
        if self.gaussian_noise:
            w = noise[GAUSSIAN].numpy() if GAUSSIAN in noise else np.zeros((n, 0))
            columns |= self.gaussian.columns(w, float_type(model))
        columns |= {name: constant(model, name, value, n) for name, value in self.points.items()}
        worlds = SampledWorlds(model, n, generator, columns, strict=not self.points)
        terms, shortfall = [], np.zeros(n)
        for name in self._weighed:
            if name in self.inverses:
                terms.append(self._recover(name, worlds))
            elif name in model.equations:
                shortfall += ~_agree(worlds.recomputed(name), columns[name])
            else:
                terms.append(np.where(_is_possible(model.noise[name], columns[name]), 0, -np.inf))
        for name, value in self.blurred.items():
            errors = (
                to_array(worlds.column(Variable(name)) - constant(model, name, value, n)) / self.tolerance
            )
            terms.append(-np.square(errors).reshape(n, -1).sum(1) / 2)
        if self.selected_on:
            with np.errstate(divide="ignore"):
                terms.append(
                    np.log(keep_chances(model, {s: worlds.column(Variable(s)) for s in self.selected_on}))
                )
        for condition in (*self.conditions, *self._guides):
            shortfall += self._shortfall(condition, worlds)
        finite = [np.isfinite(term) for term in terms]
        log_likelihood = sum(
            (np.where(ok, term, 0) for ok, term in zip(finite, terms, strict=True)), np.zeros(n)
        )
        return Score(log_likelihood, shortfall + len(terms) - np.sum(finite, axis=0), worlds)

    def _recover(self, name: str, worlds: SampledWorlds) -> np.ndarray:
        model, inverse = self.model, self.inverses[name]
        others = {p: worlds.column(Variable(p)) for p in model.parents(name) if p != inverse.noise}
        value = worlds.factual[name]
        value = value if value.is_floating_point() else value.to(float_type(model))
        with located(f"observing {name}"):
            noise, density = inverse.recover(
                unit_law(model.noise[inverse.noise]), value, parent_values(model, name, others)
            )
        worlds.factual[inverse.noise] = noise.detach()
        return to_array(density).astype(float)

    def _shortfall(self, condition: Term, worlds: SampledWorlds) -> np.ndarray:
        """An inequality's is a distance, which can lead a sampler into a tail. Any other's is 1."""
        fails = ~worlds.holds(condition)
        if not isinstance(condition, Operation) or condition.symbol not in _NEGATIONS:
            return fails
        margin = np.nan_to_num(worlds.numbers(Operation("-", condition.operands)).astype(float), nan=np.inf)
        scale = self._scales.setdefault(condition, float(np.abs(margin).clip(max=1e100).mean()) or 1)
        return fails * (np.abs(margin).clip(max=1e100) / scale + _LEAST_SHORTFALL)


def _standard_normal(size: int) -> Any:
    import pyro.distributions as dist
    import torch

    return dist.Normal(torch.zeros(size, dtype=torch.float64), 1.0).to_event(1)


def _agree(computed: Any, observed: Any) -> np.ndarray:
    if isinstance(computed, FiniteColumn):
        return computed.codes == observed.codes
    first, second = to_array(computed), to_array(observed)
    rounding = 64 * np.finfo(first.dtype).eps if first.dtype.kind == "f" else 0
    return np.isclose(first, second, rtol=rounding, atol=rounding).reshape(len(first), -1).all(1)


def _is_possible(law: Any, column: Any) -> np.ndarray:
    if isinstance(column, FiniteColumn):
        return law.floats[column.codes] > 0
    return to_array(unit_law(law).support.check(column))
