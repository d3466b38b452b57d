"""What a structural causal model is made of."""

import copy
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from cfinv.errors import CfinvError, LimitError, located, unknown
from scm.core.equations import Equation, Expression, as_equation
from scm.core.expressions import COMPARISONS, Term, is_rational, mentioned
from scm.core.lookup_tables import MOST_ROWS, Mechanisms
from scm.core.noise import FiniteNoise, as_noise, as_rational, is_symbolic, rational_noise
from scm.core.quantiles import NamedQuantile, Quantile
from scm.core.roles import Roles, as_roles, selection_parents, selection_table
from scm.core.values import Value, as_value

MOST_VARIABLES = 50_000
MOST_ROWS_IN_ALL = 4 * MOST_ROWS
_UNCHANGED: Any = object()


class CausalModel:
    """Noise, equations and roles, checked and tabulated. Engines read this, and ``SCM`` joins them to it."""

    def __init__(
        self,
        noise: Mapping[str, Any],
        equations: Mapping[str, Any] | None = None,
        roles: Roles | Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(noise, Mapping):
            hint = "; scm.from_pyro converts a Pyro program" * callable(noise)
            raise CfinvError(f"noise must map each name to its law, and {noise!r:.60} does not{hint}")
        equations = equations or {}
        if len(noise) + len(equations) > MOST_VARIABLES:
            raise LimitError(f"the model has more than the limit of {MOST_VARIABLES:,} variables")
        if twice := noise.keys() & equations.keys():
            raise CfinvError(f"{min(twice)} is both noise and an equation")
        self._noise = _convert("noise", noise, as_noise)
        self._equations: dict[str, Equation] = _convert("equation", equations, _as_equation)
        #: Every variable's position in an order that puts parents first.
        self.order = _causal_order(self._noise, self._equations)
        #: The values of each finite variable, and the tables of those that are not noise.
        self.domains = {name: law.values for name, law in self._noise.items() if isinstance(law, FiniteNoise)}
        self.mechanisms = Mechanisms()
        self._tabulate()
        self._set_roles(roles)

    def _tabulate(self) -> None:
        rows = 0
        for name in self.order:
            equation = self._equations.get(name)
            if isinstance(equation, Quantile):
                with located(f"equation {name}"):
                    equation.check_noise(self._noise.get(equation.noise))
            elif equation and equation.is_rational and all(map(self.domains.__contains__, equation.parents)):
                with located(f"equation {name}"):
                    self.mechanisms[name] = mechanism = equation.mechanism(self.domains.__getitem__)
                self.domains[name] = mechanism.values
                if (rows := rows + mechanism.rows) > MOST_ROWS_IN_ALL:
                    raise LimitError(
                        f"the model's tables exceed the limit of {MOST_ROWS_IN_ALL:,} rows in all"
                    )

    def _set_roles(self, roles: Roles | Mapping[str, Any] | None) -> None:
        with located("roles"):
            self.roles = None if roles is None else as_roles(roles)
            self.check_names(self.roles.names if self.roles else ())
        #: P(kept) by the values of the variables in ``selected_on``, or None.
        self.selection: dict[tuple[Value, ...], Any] | None = None
        self.selected_on: tuple[str, ...] = ()
        if self.roles and self.roles.selection is not None:
            with located("selection"):
                self.selected_on = selection_parents(self.roles)
                self.check_names(self.selected_on)
                self.selection = selection_table(self.roles, self.domains)

    @property
    def selection_variable(self) -> str | None:
        """The variable that says which units are kept, if selection is not a table over Y and Z."""
        return self.selected_on[0] if len(self.selected_on) == 1 else None

    @property
    def noise(self) -> Mapping[str, Any]:
        """Each noise variable's ``FiniteNoise`` or Pyro distribution."""
        return MappingProxyType(self._noise)

    @property
    def equations(self) -> Mapping[str, Equation]:
        return MappingProxyType(self._equations)

    @property
    def is_finite(self) -> bool:
        return len(self.domains) == len(self.order)

    @property
    def is_symbolic(self) -> bool:
        laws = [law.probabilities for law in self._noise.values() if isinstance(law, FiniteNoise)]
        return any(is_symbolic(chance) for law in (*laws, (self.selection or {}).values()) for chance in law)

    def parents(self, name: str) -> tuple[str, ...]:
        return self._equations[name].parents if name in self._equations else ()

    def affected(self, names: Iterable[str]) -> set[str]:
        """``names`` and their descendants."""
        reached = set(names)
        for name in self.order:
            if reached.intersection(self.parents(name)):
                reached.add(name)
        return reached

    def ancestors(self, names: Iterable[str], stop: Collection[str] = ()) -> list[str]:
        """``names`` and their ancestors, parents first, without looking behind the variables in ``stop``."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += () if name in stop else self.parents(name)
        return sorted(found, key=self.order.__getitem__)

    def is_exact(self, terms: Sequence[Term], selected: bool) -> bool:
        """Whether ``terms``, and any selection, stay within the finite variables and exact arithmetic."""
        names = () if self.is_finite else (*mentioned(terms), *(self.selected_on if selected else ()))
        return all(map(is_rational, terms)) and all(
            name in self.domains or name not in self.order for name in names
        )

    def is_indicator(self, name: str) -> bool:
        """Whether a variable is finite with the values 0 and 1, or is written as a comparison or a coin."""
        equation = self._equations.get(name)
        if name in self.domains:
            return set(self.domains[name]) <= {0, 1}
        if isinstance(equation, Expression):
            return getattr(equation.term, "symbol", None) in (*COMPARISONS, "not")
        return isinstance(equation, Quantile) and equation.family == "bernoulli"

    def check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.order:
                raise unknown("variable", name, self.order)

    def required_roles(self) -> Roles:
        if self.roles is None:
            raise CfinvError("the model needs roles: x (the input variables), y (the label) and z")
        return self.roles

    def values(self, name: str) -> tuple[Value, ...]:
        """The values that a finite variable can take, under any intervention on its parents."""
        if name not in self.domains:
            self.check_names([name])
            raise CfinvError(f"{name} is not finite, and this needs finite noise; sample the model instead")
        return self.domains[name]

    def code(self, name: str, value: Any) -> int:
        """The position of ``value`` in ``values(name)``."""
        values, wanted = self.values(name), as_value(value)
        if wanted not in values:
            raise unknown(f"value of {name}", wanted, values)
        return values.index(wanted)

    def replace(
        self,
        *,
        noise: Mapping[str, Any] | None = None,
        equations: Mapping[str, Any] | None = None,
        selection: Any = _UNCHANGED,
    ) -> Self:
        """Edit a copy of the model.

        Args:
            noise: Noise to replace or add. A list for existing noise of the same length keeps its values.
            equations: Equations to replace or add.
            selection: Another selection table or variable, or None for none.

        Returns:
            The copy.
        """
        noise, equations, roles = noise or {}, equations or {}, self.roles
        if selection is not _UNCHANGED:
            roles = dataclasses.replace(self.required_roles(), selection=selection)
        laws = _convert("noise", noise, as_noise)
        same_tables = not equations
        for name, law in laws.items():
            old: Any = self._noise.get(name)
            if old is None and not equations:
                raise unknown("noise variable", name, self._noise)
            finite = isinstance(old, FiniteNoise) and isinstance(law, FiniteNoise)
            is_list = not isinstance(noise[name], Mapping | FiniteNoise)
            if finite and is_list and len(old.values) == len(law.values):
                laws[name] = FiniteNoise(old.values, law.probabilities)
            same_tables = same_tables and finite and old.values == laws[name].values
        if same_tables:
            model = copy.copy(self)
            model._noise = self._noise | laws
            model._set_roles(roles)
            return model
        kept_noise = {name: law for name, law in self._noise.items() if name not in equations}
        kept_equations = {name: equation for name, equation in self._equations.items() if name not in laws}
        return type(self)(kept_noise | laws, {**kept_equations, **equations}, roles)

    def rational(self) -> Self:
        """The same model with each float replaced by the simple fraction that it stands for."""
        model = copy.copy(self)
        model._noise = {name: rational_noise(law) for name, law in self._noise.items()}
        if self.selection:
            model.selection = {cell: as_rational(chance) for cell, chance in self.selection.items()}
        return model

    def __repr__(self) -> str:
        return f"SCM(noise={list(self._noise)}, equations={self._equations}, roles={self.roles})"


def _as_equation(raw: Any) -> Equation:
    if not (isinstance(raw, Mapping) and "distribution" in raw):
        return as_equation(raw)
    if raw.keys() != {"distribution", "noise"}:
        raise CfinvError('write { distribution = "poisson(exp(X))", noise = "U" }, with U = "uniform(0, 1)"')
    return NamedQuantile(**raw)


def _convert(kind: str, entries: Mapping[str, Any], convert: Any) -> dict[str, Any]:
    converted = {}
    for name, entry in entries.items():
        if not isinstance(name, str) or not name.strip():
            raise CfinvError(f"{name!r} is not a variable name")
        with located(f"{kind} {name}"):
            converted[name] = convert(entry)
    return converted


def _causal_order(noise: Mapping[str, Any], equations: Mapping[str, Equation]) -> dict[str, int]:
    """Depth first, so that the order stays close to the one written, which usually eliminates well."""
    order: dict[str, int] = {}
    for start in (*equations, *noise):
        path = {} if start in order else {start: iter(equations[start].parents if start in equations else ())}
        while path:
            name = next(reversed(path))
            for parent in path[name]:
                if parent in noise:
                    order.setdefault(parent, len(order))
                elif parent in path:
                    cycle = [*list(path)[list(path).index(parent) :], parent]
                    raise CfinvError(f"the equations form a cycle: {' -> '.join(reversed(cycle))}")
                elif parent not in equations:
                    raise CfinvError(f"equation {name}: {unknown('variable', parent, (*noise, *equations))}")
                elif parent not in order:
                    path[parent] = iter(equations[parent].parents)
                    break
            else:
                order[path.popitem()[0]] = len(order)
    return order
