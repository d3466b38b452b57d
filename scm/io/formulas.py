"""Rewriting small tables as formulas that people can read."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from scm.core.interpreter import OPERATORS
from scm.core.model import CausalModel
from scm.core.values import is_counted

_MOST_ROWS = 64
_LONGEST = 70
_BINARY: dict[str, Callable[..., np.ndarray]] = {
    **{
        f"{{}} {symbol} {{}}": OPERATORS[symbol]
        for symbol in ("-", "^", "&", "|", "+", "*", "==", "!=", ">", "%", "//")
    },
    "min({}, {})": np.minimum,
    "max({}, {})": np.maximum,
}


def with_formulas(model: CausalModel) -> CausalModel:
    """The same model, with an expression for each small table of 0, 1, ... that a short one can spell."""
    formulas = {}
    for name, mechanism in model.mechanisms.items():
        counted = all(is_counted(model.values(v)) for v in (name, *model.parents(name)))
        if counted and mechanism.table.size <= _MOST_ROWS:
            text = _formula(model.parents(name), mechanism.table.astype(np.int64))
            if len(text) <= _LONGEST:
                formulas[name] = text
    return model.replace(equations=formulas)


def _formula(parents: tuple[str, ...], table: np.ndarray) -> str:
    """A formula of at most two operations if there is one, otherwise cases on the best parent."""
    found = _short_formulas(parents, table.shape).get(table.tobytes())
    if found or not parents:
        return found or str(int(table))
    options = []
    for axis, parent in enumerate(parents):
        rest = parents[:axis] + parents[axis + 1 :]
        *cases, last = (_formula(rest, np.asarray(part)) for part in np.moveaxis(table, axis, 0))
        branches = [
            (i, f"({case})" if " if " in case else case) for i, case in enumerate(cases) if case != last
        ]
        options.append("".join(f"{case} if {parent} == {value} else " for value, case in branches) + last)
    return min(options, key=len)


@functools.lru_cache(maxsize=64)
def _short_formulas(parents: tuple[str, ...], shape: tuple[int, ...]) -> dict[bytes, str]:
    """The first formula found for each table, simplest first."""
    leaves = dict(zip(parents, np.indices(shape, dtype=np.int64), strict=True))
    leaves |= {str(value): np.full(shape, value, dtype=np.int64) for value in range(3)}
    found = {table.tobytes(): text for text, table in leaves.items()}
    newest = leaves
    for _ in range(2 if 0 < len(parents) <= 3 else 0):
        operands, newest = newest, {}
        for (template, apply), inner, leaf in itertools.product(
            _BINARY.items(), operands.items(), leaves.items()
        ):
            bare = inner[0] in leaves or "," in template or inner[0].startswith(("min(", "max("))
            wrapped = (inner[0] if bare else f"({inner[0]})", inner[1])
            for (left, a), (right, b) in ((wrapped, leaf), (leaf, wrapped)):
                if ("%" in template or "//" in template) and not b.all():
                    continue
                if "^" in template and "2" in (left, right):  # it would read as a power
                    continue
                table = np.asarray(apply(a, b), dtype=np.int64)
                if table.tobytes() not in found:
                    found[table.tobytes()] = template.format(left, right)
                    newest[template.format(left, right)] = table
    return found
