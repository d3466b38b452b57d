"""Probabilities, and the finite noise that holds them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from numbers import Rational, Real
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError
from scm.core.distributions import read_noise
from scm.core.expressions import Constant, Operation, parse, variables, walk
from scm.core.interpreter import OPERATORS, evaluator
from scm.core.values import Value, in_order, value_from_text

FLOAT_TOLERANCE = 1e-9
_MOST_DIGITS = 1000
_LONGEST_FORMULA = 200
_NUMBER = re.compile(r"[-+]?(\d+\s*/\s*\d+|(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?)", re.ASCII)


@dataclass(frozen=True)
class FiniteNoise:
    """Values with their probabilities: Fractions, floats or sympy expressions."""

    values: tuple[Value, ...]
    probabilities: tuple[Any, ...]

    @cached_property
    def floats(self) -> np.ndarray:
        if any(map(is_symbolic, self.probabilities)):
            raise CfinvError("this needs numbers, but the model's probabilities are symbols")
        return np.array(self.probabilities, dtype=float)


def is_symbolic(number: Any) -> bool:
    return hasattr(number, "free_symbols")


def as_probability(raw: Any) -> Any:
    """A Fraction from text or an exact number; a float stays a float, and a formula in symbols one."""
    if type(raw) in (float, Fraction) and 0 <= raw <= 1:
        return raw
    if isinstance(raw, str | Decimal):
        raw = _from_text(str(raw).strip())
    if is_symbolic(raw) and raw.free_symbols:
        return raw
    if isinstance(raw, bool) or not (isinstance(raw, float | Real) or is_symbolic(raw)):
        raise CfinvError(f'{raw!r:.60} is not a probability: write a number or a fraction such as "1/3"')
    if not 0 <= raw <= 1:
        raise CfinvError(f"the probability {raw!s:.60} is not between 0 and 1")
    if isinstance(raw, float):
        return float(raw)
    if isinstance(raw, Rational):
        return Fraction(int(raw.numerator), int(raw.denominator))
    return float(str(raw))  # through its text, a float32 0.3 stays 0.3


def _from_text(text: str) -> Any:
    if len(text) > _MOST_DIGITS:
        raise LimitError(f"a probability is longer than the limit of {_MOST_DIGITS} characters")
    try:
        return Fraction("".join(text.split())) if _NUMBER.fullmatch(text) else _formula(text)
    except ZeroDivisionError:
        raise CfinvError(f"the probability {text!r:.60} divides by zero") from None


def _formula(text: str) -> Any:
    """A formula such as "1 - p", with a sympy symbol for each name."""
    refusal = CfinvError(
        f'{text!r:.60} is not a probability: write a number, "1/3", or a formula such as "1 - p"'
    )
    try:
        term = parse(text)
    except CfinvError:
        raise refusal from None
    for part in walk(term):
        if (isinstance(part, Operation) and part.symbol not in ("+", "-", "*", "/")) or (
            isinstance(part, Constant) and isinstance(part.value, str)
        ):
            raise refusal
    not_finite = text.lower().lstrip("-") in ("nan", "inf", "infinity")
    if len(text) > _LONGEST_FORMULA or isinstance(term, Constant) or not_finite:
        raise refusal
    import sympy

    def divide(numerator: Any, denominator: Any) -> Any:
        if sympy.cancel(denominator) == 0:
            raise ZeroDivisionError
        return sympy.sympify(numerator) / denominator

    names = variables(term)
    return evaluator(term, names, OPERATORS | {"/": divide})([sympy.Symbol(name.name) for name in names])


def as_noise(raw: Any) -> Any:
    """Finite noise from a list (entry k is the probability of k) or a mapping; or a Pyro distribution.

    Text names a distribution, as "normal(0, 1)" does.
    """
    if isinstance(raw, FiniteNoise):
        return raw
    if isinstance(raw, str) and "(" in raw:
        return as_noise(read_noise(raw))
    if isinstance(raw, (list, tuple)) or (isinstance(raw, np.ndarray) and raw.ndim == 1):
        return _checked(tuple(range(len(raw))), raw)
    if isinstance(raw, Mapping):
        by_value = {value_from_text(key): raw[key] for key in raw}
        if len(by_value) < len(raw):
            raise CfinvError("a value is listed twice")
        values = in_order(by_value)
        return _checked(values, [by_value[value] for value in values])
    if hasattr(raw, "log_prob"):
        return _from_distribution(raw)
    raise CfinvError(
        f'expected a list of probabilities such as ["1/2", "1/2"], or a distribution such as "normal(0, 1)", '
        f"not {raw!r:.60}"
    )


def _from_distribution(law: Any) -> Any:
    """A single fixed Bernoulli or categorical draw is finite noise, so exact queries work on it."""
    from torch.distributions import Bernoulli, Categorical

    if not isinstance(law, Bernoulli | Categorical) or law.batch_shape or law.probs.requires_grad:
        return law
    given = [float(str(probability)) for probability in law.probs.reshape(-1).numpy()]
    return as_noise([1 - given[0], *given] if isinstance(law, Bernoulli) else np.divide(given, sum(given)))


def _checked(values: tuple[Value, ...], raw: Any) -> FiniteNoise:
    probabilities = tuple(map(as_probability, raw))
    total = sum(probabilities)
    if is_symbolic(total):
        import sympy

        total = sympy.cancel(sympy.nsimplify(total, rational=True))
    if total != 1 and not (isinstance(total, float) and abs(total - 1) < FLOAT_TOLERANCE):
        is_long = isinstance(total, Fraction) and total.denominator > 10**9
        shown = f"about {float(total)}" if is_long else total
        raise CfinvError(f"the probabilities sum to {shown!s:.60}, not 1")
    return FiniteNoise(values, probabilities)


def as_rational(number: Any) -> Any:
    """The simple fraction that a float stands for: 1/10 for 0.1, 1/3 for 1 / 3, and 1/10 for 1 - 0.9."""
    if not isinstance(number, float):
        return number
    if not math.isfinite(number):
        raise CfinvError(f"{number} is not a finite number")
    simple = Fraction(number).limit_denominator(10**6)
    return simple if math.isclose(simple, number, rel_tol=1e-13) else Fraction(f"{number:.14g}")


def rational_noise(noise: Any) -> Any:
    """Finite noise without its floats. The likeliest value takes up what rounding left over."""
    if not (isinstance(noise, FiniteNoise) and any(isinstance(p, float) for p in noise.probabilities)):
        return noise
    exact = list(map(as_rational, noise.probabilities))
    if not any(map(is_symbolic, exact)):
        exact[exact.index(max(exact))] += 1 - sum(exact)
    return FiniteNoise(noise.values, tuple(exact))
