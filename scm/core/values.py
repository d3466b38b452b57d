"""The values of finite variables, and variables in counterfactual worlds."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cfinv.errors import CfinvError, LimitError
from cfinv.levels import truths

Value: TypeAlias = int | Fraction | str
MOST_BITS = 63
_NAMES = frozenset([str])
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{1,30}|/[1-9]\d{0,30})?", re.ASCII)


def as_value(raw: Any) -> Value:
    """``raw`` as an integer, a fraction or a name. True is 1, and 0.1 is 1/10."""
    if isinstance(raw, str):
        return str(raw)
    if type(raw) is int or isinstance(raw, Integral):
        return bounded(int(raw))
    if isinstance(raw, Fraction):
        return bounded(raw.numerator if raw.denominator == 1 else raw)
    if isinstance(raw, float | Decimal) and math.isfinite(raw):
        return as_value(Fraction(str(float(raw))))
    if getattr(raw, "shape", None) == () and not isinstance(raw, float):
        return as_value(raw.item())
    raise CfinvError(f"{raw!r:.60} is not a value: use a number or a name")


def bounded(number: Any) -> Any:
    """``number``, unless it is too large to be a value."""
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > MOST_BITS:
        raise LimitError(f"a number exceeds the limit of {MOST_BITS} bits")
    return number


def value_from_text(raw: Any) -> Value:
    """A value from a key, a cell or an option. Text that reads as a number is one, and other text a name."""
    return as_value(Fraction(raw) if isinstance(raw, str) and _NUMBER.fullmatch(raw.strip()) else raw)


def in_order(values: Iterable[Value]) -> tuple[Value, ...]:
    """The distinct values: numbers ascending, then names in the order met."""
    distinct = dict.fromkeys(values)
    if _NAMES.issuperset(map(type, distinct)):
        return tuple(distinct)
    return tuple(sorted(distinct, key=lambda value: math.inf if isinstance(value, str) else value))


def is_counted(values: tuple[Value, ...]) -> bool:
    """Whether the values are 0, 1, 2, ..."""
    return bool(values) and values == tuple(range(len(values)))


def default_pair(values: tuple[Value, ...]) -> tuple[Value, Value] | None:
    """(1, 0), or yes and no in any spelling, if those are the values."""
    if set(values) <= {0, 1}:
        return 1, 0
    if sorted(answers := truths(values) or []) == [0, 1]:
        return values[answers.index(1)], values[answers.index(0)]
    return None


def as_array(values: tuple[Value, ...]) -> np.ndarray:
    """Values as integers, floats or names, whichever holds them all."""
    if any(isinstance(value, str) for value in values):
        return np.array(values, dtype=object)
    return np.array(values, dtype=np.int64 if all(isinstance(value, int) for value in values) else float)


def literal(value: Value) -> str:
    """A value as an expression spells it."""
    return repr(value) if isinstance(value, str) else str(value)


def assignment(names: Iterable[object], values: Iterable[Value]) -> str:
    """Such as "A=0, B='heads'"."""
    return ", ".join(f"{name}={literal(value)}" for name, value in zip(names, values, strict=True))


class Variable(NamedTuple):
    """A potential outcome: a variable in the world that some interventions make. ``at`` builds one.

    Attributes:
        name: The variable.
        world: The (name, setting) of each intervention; with none, it is the factual world. A setting is a
            value, or a term such as ``M(T=0)`` or ``H + 1``, whose variables carry their own worlds.
    """

    name: str
    world: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({assignment(*zip(*self.world, strict=True))})" if self.world else self.name


def at(name: str, /, **interventions: Any) -> Variable:
    """A potential outcome: ``at("Y", X=1)`` is Y had X been 1.

    Args:
        name: The variable.
        **interventions: What each of some variables is set to: a value, or another potential outcome, as in
            ``at("Y", T=1, M=at("M", T=0))``.

    Returns:
        The variable in that world, for use in a query.
    """
    settings = {key: to if isinstance(to, Variable) else as_value(to) for key, to in interventions.items()}
    return Variable(name, tuple(sorted(settings.items())))
