"""Evaluating an expression tree: exactly on single values, or on tensors."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from cfinv.errors import CfinvError, LimitError
from scm.core.expressions import COMPARISONS, IRRATIONAL, Constant, Term
from scm.core.values import MOST_BITS, Variable, bounded

Evaluator: TypeAlias = Callable[[Sequence[Any]], Any]

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "^": operator.xor,
    "&": operator.and_,
    "|": operator.or_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "not": operator.not_,
    "abs": abs,
    "min": min,
    "max": max,
}


def evaluator(
    term: Term, inputs: Sequence[Variable], operators: Mapping[str, Callable[..., Any]]
) -> Evaluator:
    """A function from the values of ``inputs`` to that of ``term``.

    Unless ``operators`` defines them, ``and``, ``or`` and ``if`` skip the operand that they do not need.
    """
    if isinstance(term, Variable):
        return operator.itemgetter(inputs.index(term))
    if isinstance(term, Constant):
        value = term.value
        return lambda row: value
    first, *rest = [evaluator(operand, inputs, operators) for operand in term.operands]
    if term.symbol in operators:
        apply = operators[term.symbol]
        if len(rest) == 1:
            second = rest[0]
            return lambda row: apply(first(row), second(row))
        return lambda row: apply(first(row), *(operand(row) for operand in rest))
    if term.symbol == "if":
        return lambda row: rest[0 if number(first(row)) else 1](row)
    if term.symbol == "and":
        return lambda row: number(first(row)) and rest[0](row)
    return lambda row: number(first(row)) or rest[0](row)


def number(value: Any) -> Any:
    """``value``, unless it is a name."""
    if type(value) is str:
        raise CfinvError(f"the name {value!r} is not a number or a truth value; compare it with == or !=")
    return value


def _power(base: Any, exponent: Any) -> Any:
    if exponent.denominator != 1:
        raise CfinvError(f"the exponent {exponent} is not a whole number")
    if abs(exponent) > MOST_BITS and abs(base) not in (0, 1):
        raise LimitError(f"{base}**{exponent} exceeds the limit of {MOST_BITS} bits")
    return Fraction(base) ** exponent


def _guarded(symbol: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*operands: Any) -> Any:
        for operand in operands:
            number(operand)
        try:
            result = apply(*operands)
        except ZeroDivisionError:
            raise CfinvError("division by zero") from None
        except TypeError:
            raise CfinvError(f"{symbol} needs whole numbers" + "; a power is **" * (symbol == "^")) from None
        return bounded(result.numerator if result.denominator == 1 else result)

    return apply if symbol in ("==", "!=") else guarded


def _irrational(_: Any) -> Any:
    raise CfinvError("exp, log and sigmoid have no exact value, and this needs one")


_EXACT: dict[str, Callable[..., Any]] = {**OPERATORS, "/": Fraction, "**": _power}
_EXACT |= dict.fromkeys(IRRATIONAL, _irrational)
EXACT_OPERATORS = {symbol: _guarded(symbol, apply) for symbol, apply in _EXACT.items()}


def rounding_of(tensor: Any) -> float:
    """The relative difference within which two computed floats count as equal."""
    return {8: 1e-13, 4: 5e-7}.get(tensor.dtype.itemsize, 0) if tensor.is_floating_point() else 0


@functools.cache
def tensor_operators() -> dict[str, Callable[..., Any]]:
    """The same operators, elementwise. Truth values are the integers 0 and 1."""
    import torch

    def on_tensors(apply: Callable[..., Any]) -> Callable[..., Any]:
        def lifted(*operands: Any) -> Any:
            numbers = (float(x) if isinstance(x, Fraction) else number(x) for x in operands)
            result = apply(*map(torch.as_tensor, numbers))
            return result.long() if result.dtype == torch.bool else result

        return lifted

    def compare(test: Callable[..., Any], left: Any, right: Any) -> Any:
        """3.1 + 0.3 must equal 3.4, as it does in a finite model."""
        if not (rounding := max(rounding_of(left), rounding_of(right))):
            return test(left, right)
        return torch.where((left - right).abs() < rounding * right.abs(), test(0, 0), test(left, right))

    elementwise: dict[str, Callable[..., Any]] = {
        **{symbol: functools.partial(compare, OPERATORS[symbol]) for symbol in COMPARISONS},
        "not": torch.logical_not,
        "**": lambda base, exponent: (base * 1.0 if (exponent < 0).any() else base) ** exponent,
        **{name: getattr(torch, name) for name in IRRATIONAL},
        "min": torch.minimum,
        "max": torch.maximum,
        "and": lambda left, right: torch.where(left != 0, right, left),
        "or": lambda left, right: torch.where(left != 0, left, right),
        "if": lambda condition, then, otherwise: torch.where(condition != 0, then, otherwise),
    }
    return {symbol: on_tensors(apply) for symbol, apply in (OPERATORS | elementwise).items()}
