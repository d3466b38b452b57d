"""The ways to write an equation: an expression, a table, an array, or a Python function."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cfinv.errors import CfinvError
from scm.core.carets import power_or_xor, suspect_numbers
from scm.core.columns import keyed, on_columns
from scm.core.expressions import is_rational, parse, spell, variables
from scm.core.lookup_tables import Domains, Mechanism, from_outputs, tabulate, tabulate_term
from scm.core.values import Value, Variable, as_value, assignment, is_counted

_INTEGERS = frozenset([int])


class Equation(ABC):
    """A deterministic function of the variables named in ``parents``."""

    parents: tuple[str, ...]
    #: Whether finite parents give it a table of exact values.
    is_rational = True
    #: Whether ``on_tensors`` takes a parent with named values, as a ``FiniteColumn``.
    takes_names = False

    @abstractmethod
    def mechanism(self, domains: Domains) -> Mechanism:
        """Its table, when every parent is finite."""

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        """Its value on tensors with one leading entry for each unit, when a parent is not finite."""
        raise CfinvError("a table needs finite parents")


class Expression(Equation):
    """An equation such as ``"U ^ N"``."""

    takes_names = True

    def __init__(self, text: str) -> None:
        self.text = text
        self.term = parse(text, any_caret=True)
        # Saved counterexamples spell xor as "U ^ 2": fully bracketed, from codes 0, 1, ... to such codes.
        self._doubtful = suspect_numbers(text)
        if self._doubtful and (self._doubtful != {"2"} or text != spell(self.term)):
            raise power_or_xor(text)
        self.parents = tuple(variable.name for variable in variables(self.term))
        self.is_rational = is_rational(self.term)

    def mechanism(self, domains: Domains) -> Mechanism:
        mechanism = tabulate_term(self.term, domains)
        if self._doubtful and not all(map(is_counted, [mechanism.values, *map(domains, self.parents)])):
            raise power_or_xor(self.text)
        return mechanism

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        if self._doubtful:
            raise power_or_xor(self.text)
        return on_columns(self.term, keyed(parents))

    def __repr__(self) -> str:
        return repr(self.text)


class Table(Equation):
    """A structural equation as a lookup table.

    Args:
        parents: The names of the variables that it reads.
        rows: Each lists the parents' values, then the output. Every combination needs a row.
    """

    def __init__(self, parents: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.parents = parent_names(parents)
        if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
            raise CfinvError(f"rows must be a list of rows, not {rows!r:.60}")
        self.outputs: dict[tuple[Value, ...], Value] = {}
        for row in rows:
            if isinstance(row, str | dict) or not hasattr(row, "__len__") or len(row) != len(parents) + 1:
                raise CfinvError(
                    f"the row {row!r:.60} needs {len(parents) + 1} entries: the parents, then the output"
                )
            cells = tuple(row if _INTEGERS.issuperset(map(type, row)) else map(as_value, row))
            if self.outputs.setdefault(cells[:-1], cells[-1]) != cells[-1]:
                raise CfinvError(f"two rows give different outputs at {assignment(parents, cells[:-1])}")

    def mechanism(self, domains: Domains) -> Mechanism:
        return tabulate(self._output, [Variable(name) for name in self.parents], domains)

    def _output(self, row: Any) -> Value:
        if row not in self.outputs:
            raise CfinvError("the table has no row")
        return self.outputs[row]

    def __repr__(self) -> str:
        return f"Table({list(self.parents)}, {[[*row, output] for row, output in self.outputs.items()]})"


class Array(Equation):
    """A structural equation as an array.

    Args:
        parents: The names of the variables that it reads.
        outputs: An array with one axis for each parent, which lists that parent's values in order.
    """

    def __init__(self, parents: Sequence[str], outputs: Any) -> None:
        self.parents, self.outputs = parent_names(parents), np.asarray(outputs)

    def mechanism(self, domains: Domains) -> Mechanism:
        shape = tuple(map(len, map(domains, self.parents)))
        if self.outputs.shape != shape:
            raise CfinvError(
                f"the array has shape {self.outputs.shape}, but its parents' values make {shape}"
            )
        return from_outputs(tuple(map(Variable, self.parents)), self.outputs.ravel().tolist(), shape)

    def __repr__(self) -> str:
        return f"Array({list(self.parents)}, {self.outputs.tolist()})"


class Function(Equation):
    """A Python function whose parameters name its parents. A parameter with a default is a constant."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:
            raise CfinvError(f"{function!r} does not name its parameters; wrap it in a lambda") from None
        if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters):
            raise CfinvError("the function must take each parent as a named parameter")
        self.parents = tuple(each.name for each in parameters if each.default is each.empty)

    def mechanism(self, domains: Domains) -> Mechanism:
        def output(row: Sequence[Value]) -> Any:
            return self.function(**dict(zip(self.parents, row, strict=True)))

        return tabulate(output, [Variable(name) for name in self.parents], domains)

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        return self.function(**{name: parents[name] for name in self.parents})

    def __repr__(self) -> str:
        return f"<function of {', '.join(self.parents)}>"


class Invertible(Function):
    """A structural equation that can be solved for its own noise, so that abduction is exact.

    An equation that is affine in its own noise needs no declaration.

    Args:
        function: The equation. It is elementwise one-to-one in ``noise``.
        noise: A continuous parent that feeds nothing else.
        inverse: ``inverse(value, **other_parents)`` gives the noise back.
    """

    def __init__(self, function: Callable[..., Any], noise: str, inverse: Callable[..., Any]) -> None:
        super().__init__(function)
        if noise not in self.parents:
            raise CfinvError(f"the noise {noise!r} is not a parameter of the function")
        self.noise = noise
        self.inverse = inverse


def parent_names(parents: Any) -> tuple[str, ...]:
    if not isinstance(parents, list | tuple) or not all(isinstance(name, str) for name in parents):
        raise CfinvError(f"parents must be a list of names, not {parents!r:.60}")
    if len(set(parents)) < len(parents):
        raise CfinvError(f"a parent is listed twice in {list(parents)}")
    return tuple(parents)


def as_equation(raw: Any) -> Equation:
    """An equation from text, a number, a function, or a mapping with ``parents`` and ``rows``."""
    if isinstance(raw, Equation):
        return raw
    if isinstance(raw, str | int):
        return Expression(str(raw))
    if isinstance(raw, Mapping) and raw.keys() == {"parents", "rows"}:
        return Table(raw["parents"], raw["rows"])
    if callable(raw):
        return Function(raw)
    raise CfinvError(
        "expected an expression in quotes, or a table with 'parents' and 'rows' or 'probabilities', "
        f"not {raw!r:.60}"
    )
