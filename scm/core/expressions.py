"""The expression language of equations and events. Text is parsed to a tree and never run as code."""

import ast
import functools
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from cfinv.errors import CfinvError, LimitError
from scm.core.carets import power_or_xor, suspect_numbers
from scm.core.values import Value, Variable, as_value, literal

LONGEST_TEXT = 20_000
DEEPEST_NESTING = 250
_DEPTH_OF_A_WORLD = 5  # it takes that many more calls to evaluate

_BACKTICKS = re.compile(r"`([^`]+)`|'[^']*'|\"[^\"]*\"")
_ENCODED = "_backticks_"

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitXor: "^",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "and",
    ast.Or: "or",
}
#: Functions whose values no fraction holds, so that what uses them is sampled.
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
IRRATIONAL = ("exp", "log", "sigmoid")
_ALLOWED = (
    "numbers, 'names', variables, + - * / // % ** ^ & |, comparisons, and, or, not, if-else, min, max, abs, "
    "exp, log, sigmoid"
)


class Constant(NamedTuple):
    value: Value


class Operation(NamedTuple):
    symbol: str
    operands: tuple["Term", ...]

    def __str__(self) -> str:
        return spell(self)


Term: TypeAlias = Variable | Constant | Operation


def parse(text: str, *, worlds: bool = False, any_caret: bool = False) -> Term:
    """The tree of ``text``. With ``worlds``, ``Y(X=1)`` is Y had X been 1.

    A setting that holds variables stays a term: ``Y(M=M(T=0))``, or ``Y(H=H+1)``, where H is the factual H.
    Unless ``any_caret``, a ``^`` that looks like a power is refused.
    """
    tree, source = syntax_tree(text), as_source(text)
    if not any_caret and suspect_numbers(source):
        raise power_or_xor(source)
    return _Reader(source, worlds).term(tree, 0)


def as_source(text: str) -> str:
    """``text`` on one line, with each name in backticks made an identifier that ``variable_name`` undoes."""

    def encoded(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else f" {_ENCODED}{match[1].encode(errors='replace').hex()} "

    line = " ".join(text.splitlines())
    return (_BACKTICKS.sub(encoded, line) if "`" in line else line).strip()


def variable_name(identifier: str) -> str:
    match = re.fullmatch(rf"{_ENCODED}((?:[0-9a-f]{{2}})+)", identifier) if _ENCODED in identifier else None
    return bytes.fromhex(match[1]).decode(errors="replace") if match else identifier


def syntax_tree(text: str) -> ast.expr:
    """Python's reading of ``text``, which is never compiled."""
    if len(text) > LONGEST_TEXT:
        raise LimitError(f"the expression is longer than the limit of {LONGEST_TEXT:,} characters")
    source = as_source(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        hint = "; compare with ==, and join conditions with 'and'" if "=" in source else ""
        raise CfinvError(f"cannot read {text.strip()!r:.80}: {error.args[0]}{hint}") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None


def variables(term: Term) -> tuple[Variable, ...]:
    """The distinct variables of ``term``, in reading order."""
    return tuple(dict.fromkeys(part for part in walk(term) if isinstance(part, Variable)))


def walk(term: Term) -> Iterator[Term]:
    """``term`` and all its parts, in reading order."""
    waiting = [term]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, Operation):
            waiting.extend(reversed(part.operands))


def mentioned(terms: Iterable[Term]) -> Iterator[str]:
    """The names that ``terms`` read or set, in any world."""
    for variable in (variable for term in terms for variable in variables(term)):
        yield variable.name
        yield from (name for name, _ in variable.world)
        yield from mentioned(to for _, to in variable.world if isinstance(to, Variable | Operation))


def is_rational(term: Term) -> bool:
    """Whether exact arithmetic can evaluate ``term``, with the settings of its worlds."""
    for part in walk(term):
        if isinstance(part, Operation) and part.symbol in IRRATIONAL:
            return False
        settings = [to for _, to in part.world] if isinstance(part, Variable) else []
        if not all(is_rational(to) for to in settings if isinstance(to, Variable | Operation)):
            return False
    return True


def conjuncts(term: Term) -> list[Term]:
    """The parts that ``and`` joins at the top of ``term``."""
    if isinstance(term, Operation) and term.symbol == "and":
        return [*conjuncts(term.operands[0]), *conjuncts(term.operands[1])]
    return [term]


def renamed(term: Term, names: Mapping[Variable, Variable]) -> Term:
    """``term`` with other variables."""
    if isinstance(term, Operation):
        return Operation(term.symbol, tuple(map(renamed, term.operands, itertools.repeat(names))))
    return names[term] if isinstance(term, Variable) else term


def spell(term: Term) -> str:
    """``term`` as text, with each inner operation in brackets."""
    if not isinstance(term, Operation):
        return str(term) if isinstance(term, Variable) else literal(term.value)
    texts = list(map(spell, term.operands))
    if _is_call(term):
        return f"{term.symbol}({', '.join(texts)})"
    if term.symbol == "if":
        then = f"({texts[1]})" if " if " in texts[1] else texts[1]
        return f"{then} if {texts[0]} else {texts[2]}"
    for index, operand in enumerate(term.operands):
        if isinstance(operand, Operation) and not _is_call(operand):
            texts[index] = f"({texts[index]})"
    return f"not {texts[0]}" if term.symbol == "not" else f" {term.symbol} ".join(texts)


def _is_call(operation: Operation) -> bool:
    return operation.symbol.isalpha() and operation.symbol not in ("and", "or", "not", "if")


def _too_deep() -> LimitError:
    return LimitError(f"the expression nests deeper than the limit of {DEEPEST_NESTING} operations")


def joined(symbol: str, terms: list[Term]) -> Term:
    """The terms with one operator between each two."""
    return functools.reduce(lambda left, right: Operation(symbol, (left, right)), terms)


class _Reader(NamedTuple):
    source: str
    worlds: bool

    def term(self, node: ast.expr, depth: int) -> Term:
        if depth > DEEPEST_NESTING:
            raise _too_deep()

        def terms(*nodes: ast.expr) -> list[Term]:
            # n operands become a chain of n - 1 operations
            return list(map(self.term, nodes, [depth + max(1, len(nodes) - 1)] * len(nodes)))

        match node:
            case ast.Name(name):
                return Variable(variable_name(name))
            case ast.Constant(int() | float() | str() as value):
                return Constant(as_value(value))
            case ast.BinOp(left, operator, right) if type(operator) in _SYMBOLS:
                return joined(_SYMBOLS[type(operator)], terms(left, right))
            case ast.BoolOp(connective, operands):
                return joined(_SYMBOLS[type(connective)], terms(*operands))
            case ast.UnaryOp(ast.Not(), operand):
                return Operation("not", tuple(terms(operand)))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return joined("-" if isinstance(sign, ast.USub) else "+", [Constant(0), *terms(operand)])
            case ast.IfExp(condition, then, otherwise):
                return Operation("if", tuple(terms(condition, then, otherwise)))
            case ast.Compare(left, tests, rights) if all(type(test) in _SYMBOLS for test in tests):
                sides = terms(left, *rights)
                if len(sides) > 2 and any(isinstance(side, Operation) for side in sides[1:-1]):
                    raise CfinvError("the middle of a chained comparison must be one variable; use 'and'")
                pairs = [joined(_SYMBOLS[type(test)], sides[i : i + 2]) for i, test in enumerate(tests)]
                return joined("and", pairs)
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as operands, []):
                return joined(name, terms(*operands))
            case ast.Call(ast.Name("xor"), [_, _, *_] as operands, []):
                return joined("^", terms(*operands))
            case ast.Call(ast.Name(name), [operand], []) if name in ("abs", *IRRATIONAL):
                return Operation(name, tuple(terms(operand)))
            case ast.Call(ast.Name(name), [], [_, *_] as settings) if self.worlds:
                world = {variable_name(str(each.arg)): self._setting(each.value, depth) for each in settings}
                if len(world) < len(settings):
                    raise CfinvError(f"{name}(...) sets one variable twice")
                return Variable(variable_name(name), tuple(sorted(world.items())))
            case ast.Call(ast.Name("ate" | "att" | "ett" | "nde" | "nie" as name)) if self.worlds:
                raise CfinvError(f"{name}(...) must stand alone; to combine effects, write out their worlds")
        raise CfinvError(f"{ast.get_source_segment(self.source, node)!r:.80} is not allowed; use {_ALLOWED}")

    def _setting(self, node: ast.expr, depth: int) -> Value | Term:
        match self.term(node, depth + _DEPTH_OF_A_WORLD):
            case Constant(value):
                return value
            case Operation("-", (Constant(0), Constant(int() | Fraction() as value))):
                return -value
            case term:
                return term
