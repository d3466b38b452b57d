"""Ratios of polynomials over the rationals, on FLINT, which multiplies and factors far faster than sympy."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import flint
import sympy

from cfinv.errors import LimitError
from scm.core.caching import once_per_object
from scm.core.model import CausalModel
from scm.core.noise import FiniteNoise, as_rational, is_symbolic

MOST_TERM_PAIRS = 10**7
_DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def budget(deadline: float) -> Iterator[None]:
    """Within this block, arithmetic after the monotonic time ``deadline`` raises TimeoutError."""
    token = _DEADLINE.set(deadline)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


class RationalFunction:
    """A ratio of polynomials in ``symbols``, in lowest terms. It mixes with integers and Fractions."""

    __slots__ = ("denominator", "numerator", "symbols")

    def __init__(self, numerator: Any, denominator: Any, symbols: tuple[Any, ...]) -> None:
        if time.monotonic() > _DEADLINE.get():
            raise TimeoutError
        if not denominator.is_one():
            common = numerator.gcd(denominator) * denominator.leading_coefficient()
            numerator, denominator = numerator / common, denominator / common
        self.numerator, self.denominator, self.symbols = numerator, denominator, symbols

    def _parts(self, other: Any) -> tuple[Any, Any]:
        if isinstance(other, RationalFunction):
            return other.numerator, other.denominator
        constant = self.numerator.context().constant
        return constant(flint.fmpq(other.numerator, other.denominator)), constant(1)

    def _ratio(self, numerator: Any, denominator: Any) -> "RationalFunction":
        return RationalFunction(numerator, denominator, self.symbols)

    def __add__(self, other: Any) -> "RationalFunction":
        top, bottom = self._parts(other)
        if bottom == self.denominator:
            return self._ratio(self.numerator + top, bottom)
        crossed = _product(self.numerator, bottom) + _product(top, self.denominator)
        return self._ratio(crossed, _product(self.denominator, bottom))

    def __mul__(self, other: Any) -> "RationalFunction":
        top, bottom = self._parts(other)
        return self._ratio(_product(self.numerator, top), _product(self.denominator, bottom))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "RationalFunction":
        return self * -1

    def __sub__(self, other: Any) -> "RationalFunction":
        return self + -other

    def __rsub__(self, other: Any) -> "RationalFunction":
        return -self + other

    def __truediv__(self, other: Any) -> "RationalFunction":
        top, bottom = self._parts(other)
        return self._ratio(_product(self.numerator, bottom), _product(self.denominator, top))

    def __rtruediv__(self, other: Any) -> "RationalFunction":
        return self._ratio(self.denominator, self.numerator) * other

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        return not (self - other)

    def _expression(self, polynomial: Any) -> Any:
        terms = {tuple(map(int, powers)): _rational(factor) for powers, factor in polynomial.terms()}
        return sympy.polys.polyutils.expr_from_dict(terms, *self.symbols)

    def to_sympy(self) -> Any:
        """The factored sympy expression."""
        (top, above), (bottom, below) = self.numerator.factor(), self.denominator.factor()
        factors = [*above, *((factor, -power) for factor, power in below)]
        return sympy.Mul(_rational(top / bottom), *(self._expression(f) ** power for f, power in factors))

    def __str__(self) -> str:
        """Factored, with a factor too long to read shown by its number of terms."""

        def product(factors: Any, most_terms: int) -> list[str]:
            return [
                (f"({self._expression(factor)})" if len(factor) <= most_terms else f"[{len(factor):,} terms]")
                + f"**{power}" * (power > 1)
                for factor, power in factors
            ]

        (top, above), (bottom, below) = self.numerator.factor(), self.denominator.factor()
        constant = [str(top / bottom)] if top != bottom or not above else []
        return " / ".join([" * ".join(constant + product(above, 60)), *product(below, 8)])


def _product(first: Any, second: Any) -> Any:
    if len(first) * len(second) > MOST_TERM_PAIRS:
        raise LimitError(f"the polynomials are too large: {len(first):,} by {len(second):,} terms")
    return first * second


def _rational(number: Any) -> Any:
    return sympy.Rational(int(number.p), int(number.q))


def in_model_field(model: CausalModel, probabilities: Sequence[Any]) -> list[RationalFunction]:
    """Some of a model's probabilities, in the one field that holds them all."""
    one, elements = _field(model)
    return [elements[p] if is_symbolic(p) else one * as_rational(p) for p in probabilities]


@once_per_object
def _field(model: CausalModel) -> tuple[RationalFunction, dict[Any, RationalFunction]]:
    """The field's 1, and its element for each of the model's formulas."""
    given = [p for law in model.noise.values() if isinstance(law, FiniteNoise) for p in law.probabilities]
    given += (model.selection or {}).values()
    formulas = [p for p in dict.fromkeys(given) if isinstance(p, sympy.Expr)]
    exact = [sympy.nsimplify(p, rational=True) if p.has(sympy.Float) else p for p in formulas]
    field, ratios = sympy.sfield(exact, domain=sympy.QQ)
    context = flint.fmpq_mpoly_ctx.get(("x", field.ngens), "lex")

    def polynomial(element: Any) -> Any:
        terms = element.terms()
        return context.from_dict({m: flint.fmpq(int(c.numerator), int(c.denominator)) for m, c in terms})

    elements = (RationalFunction(polynomial(r.numer), polynomial(r.denom), field.symbols) for r in ratios)
    one = RationalFunction(context.constant(1), context.constant(1), field.symbols)
    return one, dict(zip(formulas, elements, strict=True))
