"""Comparisons between numbers: risks, probabilities, expectations, and arithmetic on them."""

import ast
import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable
from numbers import Rational
from typing import Any, NamedTuple, TypeAlias

from cfinv.errors import CfinvError, LimitError
from cfinv.report.views import show
from scm.exact.arithmetic import ratio
from scm.theory.conjectures import syntax
from scm.theory.conjectures.enclosures import Enclosure, combined, enclosed, possible_signs
from scm.theory.conjectures.formulas import Reference, UnansweredError, WrittenCondition
from scm.theory.conjectures.risks import RISK_DOMAINS, read_rule, risk
from scm.theory.conjectures.units import Rows, Unit, check_value, is_invariant, rows_in
from scm.theory.laws import Witness, unequal
from scm.theory.problem import Problem

_HIGHEST_POWER = 8
_MOST_BITS = 2**22
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: ratio,
}
_RELATIONS: dict[type, tuple[Callable[[Any, Any], Any], str]] = {
    ast.Eq: (operator.eq, "equals"),
    ast.NotEq: (operator.ne, "differs from"),
    ast.Lt: (operator.lt, "is less than"),
    ast.LtE: (operator.le, "is at most"),
    ast.Gt: (operator.gt, "is more than"),
    ast.GtE: (operator.ge, "is at least"),
}


class _Scene:
    """One comparison on one problem. It remembers each conditional expectation that it has tabulated."""

    def __init__(self, problem: Problem, references: list[Reference]) -> None:
        self.problem, self.references = problem, references
        self.means: dict[ast.expr, dict[Any, Any]] = {}

    def rows(self, domain: str) -> Rows:
        return rows_in(self.problem, self.references, domain)


#: A value, which within P or E may depend on the unit.
Evaluate: TypeAlias = Callable[[_Scene, Unit], Any]


class _Quantity(NamedTuple):
    evaluate: Evaluate
    text: str


def comparison(node: ast.Compare) -> WrittenCondition:
    """One comparison, such as ``risk(invariant, worst) <= 2 * P(Y == 1)``."""
    reader = _QuantityReader()
    left, right = (reader.side(side) for side in (node.left, node.comparators[0]))
    holds, relation = _relation(node)

    def check(problem: Problem) -> Witness | None:
        scene = _Scene(problem, reader.references)
        first, second = (_number(side.evaluate(scene, {}), side.text) for side in (left, right))
        if hasattr(first, "to_sympy") or hasattr(second, "to_sympy"):
            return (
                None if holds(first, second) else unequal(f"({left.text})", first, f"({right.text})", second)
            )
        limits = enclosed(first), enclosed(second)
        outcomes = {holds(sign, 0) for sign in possible_signs(*limits)}
        if len(outcomes) > 1:
            raise UnansweredError(limits[0].doubt or limits[1].doubt, undecided=True)
        if all(outcomes):
            return None
        values = zip((left.text, right.text), map(_shown, (first, second)), strict=True)
        facts = [f"{text} is {value}" for text, value in values if not re.fullmatch(r"[-\d./ ]+", text)]
        return Witness(", and ".join(facts) or f"{left.text} is not as claimed")

    is_identity = reader.is_rational and isinstance(node.ops[0], ast.Eq)
    return WrittenCondition(
        syntax.spell(node),
        f"{left.text} {relation} {right.text}",
        check,
        references=tuple(reader.references),
        symbolic=("squared identity" if reader.has_risk else "identity") if is_identity else None,
        about_the_family=reader.about_the_family,
    )


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, Enclosure) else show(value)


def _relation(node: ast.Compare) -> tuple[Callable[[Any, Any], Any], str]:
    if len(node.ops) > 1 or type(node.ops[0]) not in _RELATIONS:
        raise CfinvError(f"cannot read {syntax.spell(node)!r:.80}; use one of == != < <= > >= at a time")
    return _RELATIONS[type(node.ops[0])]


def _number(value: Any, text: str) -> Any:
    if isinstance(value, str | tuple):
        raise UnansweredError(f"{text} is not a number: it can be {value!r}")
    return value


def _truth(value: Any, text: str) -> int:
    if value not in (0, 1):
        raise UnansweredError(f"{text} is not an event: it can be {show(value)}")
    return int(value)


def _bits(number: Any) -> int:
    end = enclosed(number).lower
    return max(abs(int(end.numerator)), int(end.denominator)).bit_length() if isinstance(end, Rational) else 0


def _apply(apply: Callable[[Any, Any], Any], left: Any, right: Any, text: str) -> Any:
    if apply is operator.mul and _bits(left) + _bits(right) > _MOST_BITS:
        raise LimitError(f"{text!r:.80} exceeds the limit of {_MOST_BITS:,} bits")
    if not (isinstance(left, Enclosure) or isinstance(right, Enclosure)):
        if apply is ratio and not right:
            raise UnansweredError(f"{text} divides by 0")
        return apply(left, right)
    divisor = enclosed(right)
    if apply is ratio and 0 in (signs := possible_signs(divisor, enclosed(0))):
        raise UnansweredError(divisor.doubt if len(signs) > 1 else f"{text} divides by 0", len(signs) > 1)
    return combined(apply, enclosed(left), divisor)


def _absolute(operand: _Quantity, text: str) -> _Quantity:
    def evaluate(scene: _Scene, unit: Unit) -> Any:
        value = _number(operand.evaluate(scene, unit), operand.text)
        larger = _apply(max, value, _apply(operator.sub, 0, value, text), text)
        return _apply(max, larger, 0, text)  # limits on both sides of 0 would leave a negative one

    return _Quantity(evaluate, text)


class _QuantityReader:
    """Turns syntax into functions, and notes what they need."""

    def __init__(self) -> None:
        self.references: list[Reference] = []
        #: Whether every number so far is a ratio of polynomials in the model's probabilities.
        self.is_rational = True
        self.has_risk = self.about_the_family = False
        self._means = 0

    def side(self, node: ast.expr) -> _Quantity:
        return self._read(node, None)

    def _read(self, node: ast.expr, domain: str | None) -> _Quantity:
        """``domain`` is that of the enclosing P or E, and None outside any."""
        text = syntax.spell(node)
        if (value := syntax.constant(node)) is not None:
            return _Quantity(lambda scene, unit: value, text)
        match node:
            case ast.Call(ast.Name("risk")) if domain is None:
                return self._risk(node)
            case ast.Call(ast.Name("P" | "E"), [_, *_]):
                return _Quantity(self._mean(node, domain), text)
            case ast.Call(ast.Name("P" | "E"), []) if domain is None:
                raise CfinvError(f"cannot read {text!r:.80}; compare with ==, as in P(Y == 1)")
            case ast.BinOp(left, ast.Pow(), ast.Constant(int() as power)) if 1 <= power <= _HIGHEST_POWER:
                return self._folded(operator.mul, [self._read(left, domain)] * power, text)
            case ast.BinOp(left, symbol, right) if type(symbol) in _ARITHMETIC:
                operands = [self._read(left, domain), self._read(right, domain)]
                return self._folded(_ARITHMETIC[type(symbol)], operands, text)
            case ast.UnaryOp(ast.USub(), operand):
                operands = [self._read(ast.Constant(0), domain), self._read(operand, domain)]
                return self._folded(operator.sub, operands, text)
            case ast.Call(ast.Name("abs"), [operand], []):
                return _absolute(self._ordered([operand], domain)[0], text)
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as nodes, []):
                return self._folded(min if name == "min" else max, self._ordered(nodes, domain), text)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) if domain is not None:
                return _Quantity(self._event(node, domain), text)
        if syntax.as_reference(node) is None:
            raise CfinvError(
                f"{text!r:.80} is not allowed here; a comparison holds numbers, risk(RULE, DOMAIN), P(...), "
                f"E(...), + - * /, whole powers up to {_HIGHEST_POWER}, abs, min and max, and no risk "
                "within P or E"
            )
        if domain is None:
            raise CfinvError(
                f"{text} is not one number; write risk(RULE, DOMAIN) for a rule, and P(...) or E(...) "
                "for a variable"
            )
        if is_invariant(reference := self._note(node)):
            raise CfinvError("the values of M have no names, so M can only be given, as in E(Y | M)")
        return _Quantity(lambda scene, unit: unit[reference], text)

    def _note(self, node: ast.expr) -> Reference:
        self.references.append(reference := syntax.reference(node))
        return reference

    def _ordered(self, nodes: list[ast.expr], domain: str | None) -> list[_Quantity]:
        """Operands that will be compared. That keeps the whole rational only if they are plain values."""
        before = self._means
        operands = [self._read(node, domain) for node in nodes]
        self.is_rational &= self._means == before
        return operands

    def _folded(self, apply: Callable[[Any, Any], Any], operands: list[_Quantity], text: str) -> _Quantity:
        def evaluate(scene: _Scene, unit: Unit) -> Any:
            values = {each: _number(each.evaluate(scene, unit), each.text) for each in set(operands)}
            return functools.reduce(lambda a, b: _apply(apply, a, b, text), map(values.get, operands))

        return _Quantity(evaluate, text)

    def _risk(self, call: ast.Call) -> _Quantity:
        main, given, named = syntax.arguments(call, takes_domain=False)
        if len(main) != 2 or given or named:
            raise CfinvError(f"cannot read {syntax.spell(call)!r:.80}; write risk(RULE, DOMAIN)")
        rule, domain = read_rule(main[0]), syntax.domain_name(main[1], RISK_DOMAINS)
        self.references += rule.features
        self._means += 1
        self.has_risk = True
        if rule.name == "minimax" or domain == "worst":
            self.is_rational, self.about_the_family = False, True
        text = f"the {'worst-case' if domain == 'worst' else domain} risk of {rule}"
        return _Quantity(lambda scene, unit: risk(scene.problem, rule, domain), text)

    def _event(self, node: ast.Compare | ast.BoolOp | ast.UnaryOp, domain: str) -> Evaluate:
        if isinstance(node, ast.Compare):
            return self._test(node, domain)
        parts = self._ordered(node.values if isinstance(node, ast.BoolOp) else [node.operand], domain)
        join, is_negated = all if isinstance(node.op, ast.And) else any, isinstance(node.op, ast.Not)

        def evaluate(scene: _Scene, unit: Unit) -> int:
            return int(join(_truth(part.evaluate(scene, unit), part.text) for part in parts) != is_negated)

        return evaluate

    def _test(self, node: ast.Compare, domain: str) -> Evaluate:
        nodes, holds = [node.left, node.comparators[0]], _relation(node)[0]
        sides, is_equality = self._ordered(nodes, domain), holds in (operator.eq, operator.ne)
        named = [
            (reference, value)
            for first, second in (nodes, nodes[::-1])
            if is_equality and (reference := syntax.as_reference(first))
            if (value := syntax.constant(second)) is not None
        ]

        def evaluate(scene: _Scene, unit: Unit) -> int:
            for reference, value in named:
                check_value(scene.problem, reference, value)
            values = [side.evaluate(scene, unit) for side in sides]
            if not is_equality:
                values = [_number(value, side.text) for value, side in zip(values, sides, strict=True)]
            return int(holds(*values))

        return evaluate

    def _mean(self, call: ast.Call, enclosing: str | None) -> Evaluate:
        """P or E. A given variable makes the result a function of the unit, and an event restricts it."""
        text, (main, given, named) = syntax.spell(call), syntax.arguments(call)
        domain, is_probability = named or enclosing or "training", syntax.spell(call.func) == "P"
        if len(main) != 1:
            raise CfinvError(f"cannot read {text!r:.80}; join events with 'and'")
        target = self._ordered(main, domain)[0] if is_probability else self._read(main[0], domain)
        keys = [self._note(node) for node in given if syntax.as_reference(node)]
        events = self._ordered([node for node in given if not syntax.as_reference(node)], domain)
        if keys and enclosing is None:
            raise CfinvError(
                f"{text} is not one number, as it depends on {keys[0]}; give {keys[0]} a value, or put the "
                "whole within E(...) or P(...)"
            )
        self._means += 1
        checked = _truth if is_probability else _number

        def evaluate(scene: _Scene, unit: Unit) -> Any:
            if call not in scene.means:
                sums: dict[Any, list[Any]] = defaultdict(lambda: [0, 0])
                for each, weight in scene.rows(domain):
                    if all(_truth(event.evaluate(scene, each), event.text) for event in events):
                        pair = sums[tuple(each[key] for key in keys)]
                        pair[0] += weight * checked(target.evaluate(scene, each), target.text)
                        pair[1] += weight
                scene.means[call] = {key: ratio(*pair) for key, pair in sums.items()}
            if (mean := scene.means[call].get(tuple(unit[key] for key in keys))) is None:
                raise UnansweredError(f"{text} is conditioned on something that never occurs")
            return mean

        return evaluate
