"""Expressions over any worlds, nested ones too, evaluated on the same sampled units."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError, unknown
from scm.core.columns import FiniteColumn, look_up, on_columns, to_array
from scm.core.expressions import Operation, Term, is_rational, variables
from scm.core.interpreter import rounding_of
from scm.core.model import CausalModel
from scm.core.values import Variable, as_value, in_order
from scm.montecarlo.propagation import as_column, compute, float_type, for_each_unit, not_a_value
from scm.montecarlo.sampling import draw_one, pilot, unit_shapes


class SampledWorlds:
    """``n`` units, of which ``factual`` holds what is known. Other noise is drawn when it is first needed.

    If ``strict``, a variable that is NaN in any unit is an error.
    """

    def __init__(
        self,
        model: CausalModel,
        n: int,
        generator: np.random.Generator,
        factual: Mapping[str, Any],
        strict: bool = True,
    ) -> None:
        self.model, self.n, self._generator, self._strict = model, n, generator, strict
        if not model.is_finite:
            unit_shapes(model)  # refuses an equation that mixes units
        self.factual = dict(factual)
        self._worlds: dict[object, tuple[dict[str, Any], set[str]]] = {(): (self.factual, set(model.order))}

    def column(self, term: Term) -> Any:
        """The term's value in each unit: exact where it and its variables are finite."""
        if isinstance(term, Variable):
            return self._variable(term)
        columns = {variable: self._variable(variable) for variable in variables(term)}
        if is_rational(term) and all(isinstance(column, FiniteColumn) for column in columns.values()):
            try:
                return for_each_unit(str(term), look_up(term, columns), self.n)
            except LimitError:
                pass
        try:
            return self._checked(str(term), on_columns(term, columns), not columns)
        except (RuntimeError, TypeError) as error:
            raise CfinvError(f"cannot evaluate {term!s:.80}: {error}") from error

    def recomputed(self, name: str) -> Any:
        """What the equation of an observed variable makes of its parents."""
        parents = {parent: self._variable(Variable(parent)) for parent in self.model.parents(name)}
        return self._checked(name, compute(self.model, name, parents), not parents)

    def numbers(self, term: Term) -> np.ndarray:
        """The term's value, which must be one number in each unit."""
        values = to_array(self.column(term))
        if values.dtype == object or values.ndim > 1:
            raise CfinvError(f"{term!s:.80} is a {'vector' if values.ndim > 1 else 'name'}, not a number")
        return values

    def holds(self, event: Term) -> np.ndarray:
        values = self.numbers(event)
        if len(others := values[(values != 0) & (values != 1)]):
            raise CfinvError(
                f"an event must be true or false, but {event!s:.80} can be {others[0]:.4g}; "
                "compare it, as in '... > 0', or ask for its mean with expectation()"
            )
        return values == 1

    def _variable(self, variable: Variable) -> Any:
        model = self.model
        model.check_names([variable.name, *dict(variable.world)])
        if variable.world not in self._worlds:
            settings = {name: self._setting(name, to) for name, to in variable.world}
            self._worlds[variable.world] = settings, model.affected(settings)
        known, affected = self._worlds[variable.world]
        if variable.name not in affected:
            return self._variable(Variable(variable.name))
        shared = model.order.keys() - affected
        for name in model.ancestors([variable.name], stop=shared | known.keys()):
            if name in known:
                continue
            if name in shared:
                known[name] = self._variable(Variable(name))
            elif name in model.noise:
                known[name] = as_column(model, name, draw_one(model.noise[name], self.n, self._generator))
            else:
                known[name] = self._checked(name, compute(model, name, known), not model.parents(name))
                for other, _ in self._worlds.values():
                    if other is not known and name in other:
                        known[name] = _tied(known[name], other[name])
        return known[variable.name]

    def _checked(self, name: str, column: Any, is_constant: bool) -> Any:
        if self._strict and not isinstance(column, FiniteColumn) and column.isnan().any():
            raise CfinvError(f"{name:.80} is undefined (NaN) for some units, as the log of a negative is")
        return for_each_unit(name, column, self.n, is_constant)

    def _setting(self, name: str, to: Any) -> Any:
        if not isinstance(to, Variable | Operation):
            return constant(self.model, name, to, self.n)
        column, own = self.column(to), self.model.domains.get(name)
        if own is None or not isinstance(column, FiniteColumn):
            return column
        values = _widened(name, own, column.values)
        return FiniteColumn(np.array(list(map(values.index, column.values)))[column.codes], values)


def _tied(column: Any, other: Any) -> Any:
    """``column``, with the values from another world in the units where only rounding parts the two."""
    if isinstance(column, FiniteColumn) or isinstance(other, FiniteColumn) or column.dtype != other.dtype:
        return column
    gaps, rounding = (column - other).abs(), rounding_of(column)
    if not (ties := gaps < rounding * other.abs()).any():
        return column
    # A value near 0 carries the rounding of the larger terms that cancelled in it.
    spread = (other - other.median(0).values).abs().median(0).values
    wider = gaps < rounding * (other.abs() + 64 * spread)
    return other.where(wider if wider.sum() < 2 * ties.sum() else ties, column)


def constant(model: CausalModel, name: str, value: Any, n: int, dtype: Any = None) -> Any:
    """The column in which ``name`` has ``value`` in every unit."""
    if name in model.domains:
        values = _widened(name, model.domains[name], [as_value(value)])
        return FiniteColumn(np.full(n, values.index(as_value(value))), values)
    import torch

    shape = unit_shapes(model)[name]
    try:
        array = np.asarray(value).astype(float)
        if isinstance(value, str) or not np.isfinite(array).all():
            raise ValueError
        own = pilot(model)[name]
        if own.is_floating_point() or (array % 1).any():
            dtype = dtype or (own.dtype if own.is_floating_point() else float_type(model))
            return torch.tensor(array, dtype=dtype).expand(n, *shape)
        return torch.tensor(array, dtype=own.dtype).expand(n, *shape)
    except (RuntimeError, TypeError, ValueError):
        raise not_a_value(name, value, shape) from None


def _widened(name: str, own: tuple[Any, ...], values: Iterable[Any]) -> tuple[Any, ...]:
    for value in (new := [value for value in values if value not in own]):
        if isinstance(value, str) or isinstance(own[0], str):
            raise unknown(f"value of {name}", value, own)
    return in_order([*own, *new]) if new else own
