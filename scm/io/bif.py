"""Bayesian networks in the Bayesian Interchange Format (BIF).

The reader is a few patterns, not a library's: pyAgrum's rejects state names that published networks use,
such as "Asy/Patch" and "<5", and a general parser takes longer than most queries.
"""

import itertools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from cfinv.errors import CfinvError, LimitError, unknown
from scm.core.conditional_tables import ConditionalTable
from scm.core.lookup_tables import MOST_ROWS
from scm.core.noise import FiniteNoise
from scm.core.values import Value, in_order, value_from_text

#: Published tables are rounded, so a row that sums to within this of 1 is rescaled.
ROUNDING = 0.002

_QUOTED = r'"[^"\n]*+"'
_IGNORED = re.compile(
    rf"({_QUOTED})|//[^\n]*+|/\*.*?(?:\*/|\Z)|(?<=[{{;])\s*+property\s(?:{_QUOTED}|[^;{{}}\"]|\{{[^{{}}]*+\}})*+;",
    re.DOTALL,
)
_BLOCK = re.compile(
    rf"""\s*+(?:
        variable\s++({_QUOTED}|[^\s{{}}"]++)\s*+
            \{{\s*+type\s++discrete\s*+\[\s*+(\d{{1,9}})\s*+\]\s*+\{{([^{{}}]*+)\}}\s*+;\s*+\}}
      | probability\s*+\(([^(){{}}]*+)\)\s*+\{{([^}}]*+)\}}
      | network\b[^{{}}]*+\{{\s*+\}}
      | \Z
    )""",
    re.VERBOSE,
)
_WORD = re.compile(r'"([^"]*+)"|([^\s,|"]++)')
_ENTRY = re.compile(r"\s*+(?:\(([^;]*)\)|(table|default)\b)([^;()]*+);|\s*+(\S[^;]*+;?)")


class _States(NamedTuple):
    """A variable's values in the file's order, and the value of each of its states as written."""

    values: tuple[Value, ...]
    by_text: dict[str, Value]


def is_bif(text: str) -> bool:
    """Whether the text starts as a BIF file does, and as no TOML or JSON file can."""
    start = r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+(?:network|variable|probability)\s*+[^=\s.][^=\n]*?[{\n]"
    return re.match(start, text, re.DOTALL) is not None


def parse_bif(text: str) -> dict[str, Any]:
    """The arguments of ``SCM``: noise for each variable without parents, and a table for each other."""
    if "//" in text or "/*" in text or "property" in text:  # what goes keeps its lines, for the messages
        text = _IGNORED.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    states, blocks = _blocks(text)
    noise: dict[str, FiniteNoise] = {}
    equations: dict[str, ConditionalTable] = {}
    for block in blocks:
        try:
            name, *parents = names = _words(block[4].replace("|", ",")) or [""]
            if strange := [each for each in names if each not in states]:
                raise unknown("variable", strange[0], states)
            if name in noise or name in equations:
                raise CfinvError(f"{name} has a table already")
            if len(set(names)) < len(names):
                raise CfinvError("a variable is listed twice")
            table = _table(name, tuple(parents), block[5], states)
        except CfinvError as error:
            raise type(error)(f"{_line(text, block.start(4))}: {error}") from None
        if parents:
            equations[name] = table
        else:
            law = dict(zip(table.values, table.probabilities[0].tolist(), strict=True))
            noise[name] = FiniteNoise(values := in_order(law), tuple(map(law.__getitem__, values)))
    if len(noise) + len(equations) < len(states):
        raise CfinvError(f"the variable {min(states.keys() - noise.keys() - equations.keys())} has no table")
    if not states:
        raise CfinvError("the network has no variables")
    return {"noise": noise, "equations": equations}


def _line(text: str, position: int) -> str:
    return f"line {len(text[: position + 1].splitlines())}"


def _blocks(text: str) -> tuple[dict[str, _States], list[re.Match[str]]]:
    """Each variable's states, and the probability blocks. Nothing in the text is passed over."""
    states: dict[str, _States] = {}
    by_list: dict[str, _States] = {}  # most variables share a few lists of states
    blocks, position = [], 0
    while position < len(text):
        if (block := _BLOCK.match(text, position)) is None:
            rest = text[position:].lstrip()
            raise CfinvError(
                f"{_line(text, len(text) - len(rest))}: cannot read {' '.join(rest[:200].split())!r:.80} as "
                "BIF; expected 'variable A { type discrete [ 2 ] { yes, no }; }' or 'probability ( A | B ) "
                "{ ... }'"
            )
        position = block.end()
        if block[4] is not None:
            blocks.append(block)
        elif block[1] is not None:
            name, listed = block[1].strip('"'), block[3]
            if listed not in by_list:
                values = tuple(map(value_from_text, words := _words(listed)))
                by_list[listed] = _States(values, dict(zip(words, values, strict=True)))
            values = by_list[listed].values
            if name in states or not 0 < len(set(values)) == len(values) == int(block[2]):
                fault = "is declared twice" if name in states else f"needs {block[2]} different states"
                raise CfinvError(f"{_line(text, block.start(1))}: the variable {name} {fault}")
            states[name] = by_list[listed]
    return states, blocks


def _words(text: str) -> list[str]:
    """Names that are set apart by commas, or else by spaces. Quotes are dropped."""
    if '"' in text:
        return [quoted or bare for quoted, bare in _WORD.findall(text)]
    return list(filter(None, map(str.strip, text.split(",")))) if "," in text else text.split()


def _table(name: str, parents: tuple[str, ...], body: str, states: dict[str, _States]) -> ConditionalTable:
    values, axes = states[name].values, [states[parent] for parent in parents]
    count = math.prod([len(axis.values) for axis in axes])
    if count * len(values) > MOST_ROWS or len(parents) > 30:
        raise LimitError(f"the table of {name} exceeds the limits of {MOST_ROWS:,} entries and 30 parents")
    settings: list[tuple[Value, ...]] = []
    numbers: list[str] = []
    default = None
    for setting, keyword, listed, unreadable in _ENTRY.findall(body):
        if unreadable:
            raise CfinvError(f"cannot read {unreadable!r:.60}; a row is written '(yes, no) 0.1, 0.9;'")
        row = listed.replace(",", " ").split()
        if len(row) != (wanted := len(values) * (count if keyword == "table" else 1)):
            where = keyword or f"row ({setting:.60})"
            raise CfinvError(f"the {where} of {name} needs {wanted} probabilities, and has {len(row)}")
        if not keyword:
            settings.append(_setting(setting, parents, axes))
            numbers += row
        elif keyword == "table":  # the variable itself varies slowest, and the last parent fastest
            settings += itertools.product(*[axis.values for axis in axes])
            numbers += itertools.chain(*[row[first::count] for first in range(count)])
        elif default is None:
            default = row
        else:
            raise CfinvError(f"the table of {name} has two defaults")
    rows = dict(zip(settings, itertools.count()))
    if len(rows) < len(settings):
        twice = next(setting for row, setting in enumerate(settings) if rows[setting] != row)
        raise CfinvError(f"the table of {name} has the row {_spelt(twice)} twice")
    if len(rows) < count:
        for absent in itertools.filterfalse(rows.__contains__, itertools.product(*[a.values for a in axes])):
            if default is None:
                raise CfinvError(f"the table of {name} has no row {_spelt(absent)}")
            rows[absent] = len(rows)
            numbers += default
    return ConditionalTable.from_checked(parents, rows, _laws(name, numbers, rows), values)


def _setting(text: str, parents: tuple[str, ...], axes: list[_States]) -> tuple[Value, ...]:
    words = [text.strip()] if len(axes) == 1 and '"' not in text else _words(text)
    if len(words) != len(axes):
        raise CfinvError(f"the row ({text:.60}) needs a state for each of {len(axes)} parents")
    for parent, axis, word in zip(parents, axes, words, strict=True):
        if word not in axis.by_text:
            raise unknown(f"state of {parent}", word, axis.by_text)
    return tuple([axis.by_text[word] for axis, word in zip(axes, words, strict=True)])


def _spelt(setting: tuple[Value, ...]) -> str:
    return f"({', '.join(map(str, setting))})"


def _laws(name: str, numbers: list[str], rows: dict[tuple[Value, ...], int]) -> np.ndarray:
    """A row of probabilities for each of ``rows``, rescaled to sum to 1."""
    try:
        flat = list(map(float, numbers))
    except ValueError as error:
        raise CfinvError(f"the table of {name}: {error!s:.100}") from None
    width = len(flat) // len(rows)
    totals = list(map(sum, zip(*[iter(flat)] * width, strict=True)))
    # A NaN shows in the sum, where min and max may pass over it.
    if not (
        min(flat) >= 0 and 1 - ROUNDING <= min(totals) <= max(totals) <= 1 + ROUNDING and sum(totals) > 0
    ):
        for setting, row in rows.items():
            if not (abs(totals[row] - 1) <= ROUNDING and min(flat[row * width : (row + 1) * width]) >= 0):
                raise CfinvError(
                    f"the row {_spelt(setting)} of {name} must hold probabilities that sum to 1, not "
                    f"{', '.join(numbers[row * width : (row + 1) * width]):.100}"
                )
    laws = np.array(flat).reshape(-1, width)
    return laws if min(totals) == max(totals) == 1 else laws / np.array(totals)[:, None]
