"""A variable's values in many units, and expressions evaluated on them."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cfinv.errors import CfinvError
from scm.core.expressions import IRRATIONAL, Constant, Operation, Term, renamed, variables
from scm.core.interpreter import number, tensor_operators
from scm.core.lookup_tables import Mechanism, tabulate_term
from scm.core.values import Value, Variable, as_array

#: The truth of its first operand under which an operator needs each of the others.
_GUARDS = {"if": (True, False), "and": (True,), "or": (False,)}


class FiniteColumn(NamedTuple):
    """Each unit's position among ``values``. The column of any other variable is a tensor."""

    codes: np.ndarray
    values: tuple[Value, ...]

    @property
    def is_named(self) -> bool:
        return isinstance(self.values[-1], str)


def keyed(parents: Mapping[str, Any]) -> dict[Variable, Any]:
    return {Variable(name): column for name, column in parents.items()}


def take(column: Any, rows: np.ndarray) -> Any:
    return column._replace(codes=column.codes[rows]) if isinstance(column, FiniteColumn) else column[rows]


def to_array(column: Any) -> np.ndarray:
    if isinstance(column, FiniteColumn):
        return as_array(column.values).take(column.codes)
    return column.detach().numpy()


def to_tensor(name: object, column: Any, dtype: Any) -> Any:
    """A column as a tensor. Fractions become ``dtype``."""
    if not isinstance(column, FiniteColumn):
        return column
    import torch

    if column.is_named:
        raise CfinvError(f"{name} has named values, which a tensor cannot hold; use an indicator of it")
    values = torch.as_tensor(as_array(column.values))
    return (values.to(dtype) if values.is_floating_point() else values)[np.array(column.codes, np.int64)]


def look_up(term: Term, columns: Mapping[Variable, Any]) -> FiniteColumn:
    """The exact value of a term whose variables all have finite columns."""
    finite = {str(variable): columns[variable] for variable in variables(term)}
    table = _table(term, tuple((name, column.values) for name, column in finite.items()))
    return FiniteColumn(table.lookup({name: column.codes for name, column in finite.items()}), table.values)


@functools.lru_cache(maxsize=64)
def _table(term: Term, domains: tuple[tuple[str, tuple[Value, ...]], ...]) -> Mechanism:
    slots = {variable: Variable(str(variable)) for variable in variables(term)}
    return tabulate_term(renamed(term, slots), dict(domains).__getitem__)


def on_columns(term: Term, columns: Mapping[Variable, Any]) -> Any:
    """The value of a term as a tensor, in float64 unless the floats among its variables are narrower."""
    import torch

    floats = {each.dtype for each in columns.values() if torch.is_tensor(each) and each.is_floating_point()}
    dtype = floats.pop() if len(floats) == 1 else torch.float64

    def is_named(part: Term) -> bool:
        if isinstance(part, Variable):
            return isinstance(columns[part], FiniteColumn) and columns[part].is_named
        return isinstance(part, Constant) and isinstance(part.value, str)

    def value(part: Term, is_needed: Any) -> Any:
        if isinstance(part, Variable):
            return to_tensor(part, columns[part], dtype)
        if isinstance(part, Constant):
            is_whole = isinstance(number(part.value), int)
            return torch.tensor(part.value) if is_whole else torch.tensor(float(part.value), dtype=dtype)
        if any(map(is_named, part.operands)) and _is_finite(part, columns):
            return to_tensor(part, look_up(part, columns), dtype)
        first, *rest = part.operands
        operands = [value(first, is_needed)]
        for operand, needs_true in zip(rest, _GUARDS.get(part.symbol, (None, None)), strict=False):
            operands.append(
                value(
                    operand,
                    is_needed if needs_true is None else is_needed & ((operands[0] != 0) == needs_true),
                )
            )
        if part.symbol in ("/", *IRRATIONAL):
            operands = [operand.to(dtype) for operand in operands]
        result = tensor_operators()[part.symbol](*operands)
        if part.symbol in ("log", "**", "/") and (lost := result.isnan() & is_needed).any():
            undefined.append(lost)
        return result

    undefined: list[Any] = []  # a comparison would turn NaN into an ordinary false
    result = value(term, True)
    for lost in undefined:
        result = torch.where(lost, torch.nan, result.to(dtype)) if lost.ndim <= result.ndim else result
    return result


def _is_finite(operation: Operation, columns: Mapping[Variable, Any]) -> bool:
    return all(isinstance(columns[variable], FiniteColumn) for variable in variables(operation))
