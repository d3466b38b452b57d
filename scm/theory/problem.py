"""A prediction problem: a finite model with roles, a family of target domains, and a loss."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

from cfinv.errors import CfinvError, located, unknown
from cfinv.report.views import show
from scm.core.equations import Function, as_equation
from scm.core.noise import is_symbolic
from scm.core.values import Value, Variable, assignment, in_order
from scm.exact.arithmetic import weights
from scm.exact.plans import Plan, plan
from scm.exact.queries import impossible
from scm.model import SCM
from scm.theory.families import FAMILIES, Family, Mixture, dot
from scm.theory.invariants import components
from scm.theory.laws import Input, Law, UnitValues
from scm.theory.losses import LOSSES, best_vectors
from scm.theory.minimax import Minimax, Rule, cell_risks, minimax, saddle_domain, worst_risk
from scm.theory.shape import Shape

#: A rule; or an expression, table or function of the input's variables.
PredictorForm: TypeAlias = Mapping[Any, Any] | str | Callable[..., Any]


class Problem:
    """A prediction problem under domain shift, with its rules and risks computed exactly when needed.

    M is the maximal invariant of Lemma 3.1, taken before selection so that it serves every domain. P is the
    training law, after selection. Floats in the model are read as the simple fractions they stand for.

    Args:
        model: A finite model with roles.
        family: "selection" or "confounding". The default is confounding if the model names a confounder and
            has no selection, and selection otherwise.
        loss: "squared" or "cross-entropy".
    """

    def __init__(self, model: SCM, *, family: str | None = None, loss: str = "squared") -> None:
        self.model = model.rational()
        self.roles = roles = model.required_roles()
        for name in roles.names:
            model.values(name)
        default = "confounding" if roles.confounder and not model.selection else "selection"
        self.family_kind = family or default
        if self.family_kind not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        if self.family_kind == "confounding" and roles.confounder is None:
            raise CfinvError("the confounding family needs a confounder among the roles")
        if loss not in LOSSES:
            raise unknown("loss", loss, LOSSES)
        #: The label's values, in the order that a cross-entropy prediction lists them.
        self.labels = model.values(roles.y)
        self.loss = LOSSES[loss](self.labels)
        self.shape = Shape(model)

    def _plan(self, selected: bool) -> Plan:
        return plan(self.model, [Variable(name) for name in self.roles.names], (), selected)

    @cached_property
    def levels(self) -> tuple[Any, ...]:
        """The values that some setting of the noise gives Z; for several variables, all combinations."""
        outcomes, start = self._plan(False).outcomes, len(self.roles.x) + 1
        each = [in_order(row[start + index] for row in outcomes) for index in range(len(self.roles.z_names))]
        return tuple(map(self.roles.level, itertools.product(*each)))

    @cached_property
    def components(self) -> list[list[Input]]:
        """The values of M, each as the list of its inputs."""
        return components(self.model, self.levels)

    @cached_property
    def component_of(self) -> dict[Input, int]:
        return {x: m for m, members in enumerate(self.components) for x in members}

    @property
    def vacuous(self) -> bool:
        """Whether no change of Z alters any unit's input, so that every predictor is invariant."""
        return all(len(members) == 1 for members in self.components)

    def _law(self, selected: bool) -> Law:
        joint, roles, width = self._plan(selected), self.roles, len(self.roles.x)
        z = slice(width + 1, width + 1 + len(roles.z_names))

        def unit(row: tuple[Value, ...]) -> UnitValues:
            x, confounder = row[:width], row[-1] if roles.confounder else None
            return UnitValues(x, self.component_of[x], row[width], roles.level(row[z]), confounder)

        rows = zip(joint.outcomes, weights(joint, self.model).entries, strict=True)
        return Law((unit(row), weight) for row, weight in rows if weight)

    @cached_property
    def population(self) -> Law:
        """The law before selection."""
        return self._law(selected=False)

    @cached_property
    def keep_weights(self) -> dict[tuple[Value, Any], Any]:
        """A selection table by (y, z), up to a factor, in the arithmetic of the laws."""
        table = {} if self.model.selection_variable else self.model.selection or {}
        selection = {(cell[0], self.roles.level(cell[1:])): chance for cell, chance in table.items()}
        if any(map(is_symbolic, selection.values())):
            from scm.exact.rational_functions import in_model_field

            return dict(zip(selection, in_model_field(self.model, list(selection.values())), strict=True))
        scale = math.lcm(*(chance.denominator for chance in selection.values()))
        return {cell: int(chance * scale) for cell, chance in selection.items()}

    @cached_property
    def training(self) -> Law:
        """The law after selection."""
        if keep := self.keep_weights:
            law = Law((unit, weight * keep[unit.y, unit.z]) for unit, weight in self.population.weights)
        else:
            law = self._law(selected=True) if self.model.selection else self.population
        if not law.weights:
            raise impossible(self.model, None, selected=True)
        return law

    @cached_property
    def selectable(self) -> Law:
        """What a target domain selects from on Y and Z. Selection on other variables stays as in training."""
        if not self.shape.other_selection():
            return self.population
        cells = self.population.split("yz") | self.training.split("yz")
        return Law(row for law in cells.values() for row in law.weights)

    @cached_property
    def family(self) -> Family:
        return Family(self.family_kind, self.selectable, self.training)

    def _best_rule(self, domain: Mapping[Any, Any] | None, given: str) -> Rule:
        law = self.training if domain is None else self.family.law(self.family.mixture(domain))
        best, overall = best_vectors(self.loss, law, given), best_vectors(self.loss, law, "")[()]
        keys = self.component_of if given == "m" else {x: x for x in self.component_of}
        return {x: self.loss.prediction(best.get(key, overall)) for x, key in keys.items()}

    def invariant_rule(self, domain: Mapping[Any, Any] | None = None) -> Rule:
        """The risk minimiser among counterfactually invariant predictors.

        Args:
            domain: A compatible domain, as the probability of each cell. The default is training.

        Returns:
            A prediction for each input. On a component that the domain never shows, it is the overall one.
        """
        return self._best_rule(domain, "m")

    def bayes_rule(self, domain: Mapping[Any, Any] | None = None) -> Rule:
        """The Bayes predictor: the risk minimiser among all predictors.

        Args:
            domain: A compatible domain, as the probability of each cell. The default is training.

        Returns:
            A prediction for each input. On one that the domain never shows, it is the overall one.
        """
        return self._best_rule(domain, "x")

    @cached_property
    def saddle_point(self) -> Mixture | None:
        """A compatible domain that shows the invariant rule to be minimax, or None if it is not."""
        return saddle_domain(self.family, self.loss, self.invariant_rule())

    @cached_property
    def minimax(self) -> Minimax:
        """The predictor of least worst-case risk over the family, with bounds that certify it."""
        return minimax(self.family, self.loss, self.invariant_rule(), self.saddle_point)

    def rule(self, predictor: PredictorForm) -> Rule:
        """Tabulate a predictor.

        Args:
            predictor: An expression or a function of the input's variables, or a mapping from inputs.

        Returns:
            Its value on every input, counterfactual ones included.
        """
        with located("predictor"):
            return {x: _prediction(raw) for x, raw in self._outputs(predictor).items()}

    def _outputs(self, predictor: PredictorForm) -> Rule:
        if isinstance(predictor, Mapping) and "rows" not in predictor:
            given = {key if isinstance(key, tuple) else (key,): value for key, value in predictor.items()}
            if missing := next((x for x in self.component_of if x not in given), None):
                raise CfinvError(f"it has no value at {self.describe('x', missing)}")
            return {x: given[x] for x in self.component_of}
        equation = as_equation(predictor)
        for name in equation.parents:
            if name not in self.roles.x:
                raise unknown("input variable", name, self.roles.x)
        inputs = {x: dict(zip(self.roles.x, x, strict=True)) for x in self.component_of}
        if isinstance(equation, Function):
            return {x: equation.on_tensors(values) for x, values in inputs.items()}
        table = equation.mechanism(self.model.values)
        codes = {x: {name: self.model.code(name, row[name]) for name in row} for x, row in inputs.items()}
        return {x: table.values[table.lookup(codes[x])] for x in inputs}

    def risk(self, predictor: PredictorForm, domain: Mapping[Any, Any] | None = None) -> Any:
        """The risk of a predictor.

        Args:
            predictor: An expression or a function of the input's variables, or a mapping from inputs.
            domain: A compatible domain, as the probability of each cell. The default is training.

        Returns:
            Its mean loss: a Fraction for squared error, and a float for cross entropy.
        """
        mixture = self.family.training if domain is None else self.family.mixture(domain)
        return self.loss.reported(dot(cell_risks(self.family, self.loss, self.rule(predictor)), mixture))

    def worst_case_risk(self, predictor: PredictorForm) -> Any:
        """The worst-case risk of a predictor.

        Args:
            predictor: An expression or a function of the input's variables, or a mapping from inputs.

        Returns:
            Its largest risk over the compatible domains.
        """
        return self.loss.reported(worst_risk(self.family, self.loss, self.rule(predictor))[0])

    def describe(self, fields: str, values: Any) -> str:
        """Spell values in the model's own names.

        Args:
            fields: Some of the letters x, m, y, z and u.
            values: One value for one letter, or else a tuple.

        Returns:
            Text such as "W=1, Y=0".
        """
        roles = self.roles
        names = {"x": roles.x, "y": [roles.y], "z": roles.z_names, "u": [roles.confounder]}

        def spelt(field: str, value: Any) -> str:
            if field == "m":
                return self._component_name(value)
            return assignment(names[field], value if isinstance(value, tuple) else [value])

        return ", ".join(map(spelt, fields, (values,) if len(fields) == 1 else values))

    @cached_property
    def _naming_inputs(self) -> list[int]:
        """The input variables that no change of Z moves, if they tell the components apart."""
        pairs = [(x, members[0]) for members in self.components for x in members]
        steady = [i for i in range(len(self.roles.x)) if all(x[i] == first[i] for x, first in pairs)]
        distinct = {tuple(members[0][index] for index in steady) for members in self.components}
        return steady if len(distinct) == len(self.components) else []

    def _component_name(self, m: int) -> str:
        names = [self.roles.x[index] for index in self._naming_inputs]
        return assignment(names, (self.components[m][0][index] for index in self._naming_inputs)) or f"M={m}"

    def describe_invariant(self) -> str:
        """The input variables that M amounts to, or else its number of values."""
        count = len(self.components)
        names = ", ".join(self.roles.x[index] for index in self._naming_inputs)
        return "constant" if count == 1 else names or f"{count} components"

    def describe_domain(self, mixture: Mixture) -> str:
        shares = self.family.domain(mixture).items()
        return ", ".join(f"Q({self.describe(self.family.fields, cell)}) = {show(q)}" for cell, q in shares)


def _prediction(raw: Any) -> Any:
    """A number, a name or a tuple of them, from whatever Python, numpy or torch gave."""
    raw = raw.tolist() if hasattr(raw, "tolist") else raw
    if isinstance(raw, list | tuple):
        return tuple(map(_prediction, raw))
    if not isinstance(raw, str | Real) or raw != raw:
        raise CfinvError(f"{raw!r:.60} is not a prediction")
    return raw
