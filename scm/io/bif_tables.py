"""The probability blocks of a BIF file."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from cfinv.errors import CfinvError, LimitError, unknown
from scm.core.conditional_tables import ConditionalTable, table_from_checked
from scm.core.lookup_tables import MOST_ROWS
from scm.core.values import Value

#: Published tables are rounded, so a row that sums to within this of 1 is rescaled.
ROUNDING = 0.002

_MOST_PARENTS = 30
_WORD = re.compile(r'"([^"]*+)"|([^\s,|"]++)')
_ENTRY = re.compile(r"\s*+(?:\(([^;]*)\)|(table|default)\b)([^;()]*+);|\s*+(\S[^;]*+;?)")
_ROWS_OF_NUMBERS = msgspec.json.Decoder(list[list[float]])


class States(NamedTuple):
    """A variable's states in the file's order: as written, and as values."""

    words: tuple[str, ...]
    values: tuple[Value, ...]


class TableBlock(NamedTuple):
    """``probability ( name | parents ) { body }``, with the states of those variables."""

    name: str
    parents: tuple[str, ...]
    body: str
    values: tuple[Value, ...]
    axes: tuple[States, ...]


def words_in(text: str) -> list[str]:
    """Names that are set apart by commas, or else by spaces. Quotes are dropped."""
    if '"' in text:
        return [quoted or bare for quoted, bare in _WORD.findall(text)]
    return list(filter(None, map(str.strip, text.split(",")))) if "," in text else text.split()


def read_regular(blocks: Sequence[TableBlock]) -> list[ConditionalTable] | None:
    """All the tables at once, if each lists every row as "(a, b) 0.1, 0.9;" and is sound. Otherwise None.

    Programs write files this way. Their numbers are then JSON but for the brackets, which is quick to read.
    """
    texts: list[str] = []
    widths: list[int] = []
    numberings, known = [], {}
    for _, parents, body, values, axes in blocks:
        parts = body.replace("(", ")").split(")") if parents else body.replace("table", "))").split(")")
        labels = parts[1::2]
        if parts[0].strip() or len(parts) % 2 == 0 or len(labels) * len(values) > MOST_ROWS:
            return None
        if (key := (axes, *labels)) not in known:
            known[key] = _row_numbers(labels, axes)
        if (rows := known[key]) is None:
            return None
        numberings.append(rows)
        texts += parts[2::2]
        widths += [len(values)] * len(labels)
    try:
        laws = _ROWS_OF_NUMBERS.decode(f"[[{'['.join(texts).replace(';', '],')}[]]")[:-1]
    except ValueError:
        return None
    if list(map(len, laws)) != widths:
        return None
    flat = np.fromiter(itertools.chain.from_iterable(laws), float, sum(widths))
    totals = list(map(sum, laws))
    if not (flat.min() >= 0 and 1 - ROUNDING <= min(totals) <= max(totals) <= 1 + ROUNDING):
        return None
    flat /= np.array(totals).repeat(widths)
    tables, end = [], 0
    for block, rows in zip(blocks, numberings, strict=True):
        law = flat[end : (end := end + len(rows) * len(block.values))].reshape(len(rows), -1)
        tables.append(table_from_checked(block.parents, rows, law, block.values))
    return tables


def _row_numbers(labels: list[str], axes: tuple[States, ...]) -> dict[tuple[Value, ...], int] | None:
    words, values = zip(*axes, strict=True) if axes else ((), ())
    if len(labels) != math.prod(map(len, words)) or len(axes) > _MOST_PARENTS:
        return None
    numbers = dict(zip(labels, itertools.count()))
    expected = map(", ".join, itertools.product(*words))
    try:
        return dict(zip(itertools.product(*values), map(numbers.pop, expected), strict=True))
    except KeyError:
        return None


def read_table(block: TableBlock) -> ConditionalTable:
    """One table in any of its forms: rows, a default row, or one list of all the probabilities."""
    name, parents, body, values, axes = block
    count = math.prod([len(axis.values) for axis in axes])
    if count * len(values) > MOST_ROWS or len(parents) > _MOST_PARENTS:
        raise LimitError(
            f"the table of {name} exceeds the limit of {MOST_ROWS:,} entries or of {_MOST_PARENTS} parents"
        )
    every_setting = list(itertools.product(*[axis.values for axis in axes]))
    laws: dict[tuple[Value, ...] | None, list[str]] = {}  # the default is under None
    for label, keyword, listed, unreadable in _ENTRY.findall(body.strip()):
        if unreadable:
            raise CfinvError(f"cannot read {unreadable!r:.60}; a row is written '(yes, no) 0.1, 0.9;'")
        numbers = listed.replace(",", " ").split()
        if len(numbers) != (wanted := len(values) * (count if keyword == "table" else 1)):
            where = keyword or f"row ({label:.60})"
            raise CfinvError(f"the {where} of {name} needs {wanted} probabilities, and has {len(numbers)}")
        settings: Sequence[tuple[Value, ...] | None] = every_setting
        if keyword != "table":
            settings = [None if keyword else _setting(label, block)]
        for first, setting in enumerate(settings):
            if setting in laws:
                raise CfinvError(f"the table of {name} has the row {_spelt(setting)} twice")
            # In a whole table the variable itself varies slowest, and the last parent fastest.
            laws[setting] = numbers[first :: len(settings)]
    checked = {setting: _law(name, setting, numbers) for setting, numbers in laws.items()}
    for absent in () if None in laws else itertools.filterfalse(laws.__contains__, every_setting):
        raise CfinvError(f"the table of {name} has no row {_spelt(absent)}")
    probabilities = np.array([checked.get(setting) or checked[None] for setting in every_setting])
    rows = dict(zip(every_setting, itertools.count()))
    return table_from_checked(parents, rows, probabilities, values)


def _setting(label: str, block: TableBlock) -> tuple[Value, ...]:
    words = [label.strip()] if len(block.axes) == 1 and '"' not in label else words_in(label)
    if len(words) != len(block.axes):
        raise CfinvError(f"the row ({label:.60}) needs a state for each of {len(block.axes)} parents")
    for parent, axis, word in zip(block.parents, block.axes, words, strict=True):
        if word not in axis.words:
            raise unknown(f"state of {parent}", word, axis.words)
    return tuple([axis.values[axis.words.index(word)] for axis, word in zip(block.axes, words, strict=True)])


def _spelt(setting: tuple[Value, ...] | None) -> str:
    return "default" if setting is None else f"({', '.join(map(str, setting))})"


def _law(name: str, setting: tuple[Value, ...] | None, numbers: list[str]) -> list[float]:
    try:
        law = list(map(float, numbers))
    except ValueError:
        law = [math.nan]
    if not (min(law) >= 0 and 1 - ROUNDING <= (total := sum(law)) <= 1 + ROUNDING):
        raise CfinvError(
            f"the row {_spelt(setting)} of {name} must hold probabilities that sum to 1, not "
            f"{', '.join(numbers):.100}"
        )
    return [probability / total for probability in law]
